package wire

import (
	"errors"
	"iter"

	"google.golang.org/protobuf/encoding/protowire"
)

var errMalformed = errors.New("the message is not valid protobuf")

// Field has its value in Varint or in Bytes, as its Tag says. Bytes is a part of the message, and no copy.
type Field struct {
	Tag    Tag
	Varint uint64
	Bytes  []byte
}

// Reader walks a message and those nested in it. Its zero value is ready.
type Reader struct {
	// Err is set once any of them has turned out to be malformed.
	Err error
}

// Fields yields a message's fields in order, up to the first that is malformed.
func (r *Reader) Fields(message []byte) iter.Seq[Field] {
	return func(yield func(Field) bool) {
		for len(message) > 0 {
			field, length := readField(message)
			if length < 0 {
				r.Err = errMalformed
				return
			}
			message = message[length:]
			if !yield(field) {
				return
			}
		}
	}
}

// readField gives a negative length for a malformed field, as protowire does.
func readField(message []byte) (field Field, length int) {
	number, wireType, tagLength := protowire.ConsumeTag(message)
	if tagLength < 0 {
		return field, tagLength
	}
	field.Tag = Tag(protowire.EncodeTag(number, wireType))
	value := message[tagLength:]
	var valueLength int
	switch wireType {
	case protowire.VarintType:
		field.Varint, valueLength = protowire.ConsumeVarint(value)
	case protowire.BytesType:
		field.Bytes, valueLength = protowire.ConsumeBytes(value)
	default:
		valueLength = protowire.ConsumeFieldValue(number, wireType, value)
	}
	if valueLength < 0 {
		return field, valueLength
	}
	return field, tagLength + valueLength
}

// Get returns a string, bytes or message field, or nil. Of a repeated one it returns the last.
func (r *Reader) Get(message []byte, number Number) []byte {
	var value []byte
	for field := range r.Fields(message) {
		if field.Tag == Bytes(number) {
			value = field.Bytes
		}
	}
	return value
}

// Lookup finds a key in a map field, and returns its value or nil.
func (r *Reader) Lookup(message []byte, number Number, key string) []byte {
	var value []byte
	for field := range r.Fields(message) {
		if field.Tag == Bytes(number) && string(r.Get(field.Bytes, MapKey)) == key {
			value = r.Get(field.Bytes, MapValue)
		}
	}
	return value
}

// Unwrap reads a google.protobuf.UInt64Value or UInt32Value. Protobuf merges a message that is sent twice, so an empty
// one leaves the earlier value.
func (r *Reader) Unwrap(message []byte, earlier uint64) uint64 {
	value := earlier
	for field := range r.Fields(message) {
		if field.Tag == Varint(WrappedValue) {
			value = field.Varint
		}
	}
	return value
}
