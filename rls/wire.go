package rls

import (
	"errors"
	"iter"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// The calls are read and written by hand, for two reasons. Envoy forwards a client's bytes in string fields,
// where a generated decoder fails on invalid UTF-8, and Envoy lets a request through when its call fails.
// And it is the largest cost of a decision that is ours to cut. Fuzz tests hold it to the generated code.

var errMalformed = errors.New("the message is not valid protobuf")

// field is a varint, in number, or a length-delimited value, in bytes.
type field struct {
	tag    uint64
	number uint64
	bytes  []byte
}

func varintTag(n protowire.Number) uint64 { return protowire.EncodeTag(n, protowire.VarintType) }
func bytesTag(n protowire.Number) uint64  { return protowire.EncodeTag(n, protowire.BytesType) }

// reader walks nested messages, and remembers whether any was malformed.
type reader struct {
	err error
}

func (r *reader) fields(message []byte) iter.Seq[field] {
	return func(yield func(field) bool) {
		for len(message) > 0 {
			f, n := readField(message)
			if n < 0 {
				r.err = errMalformed
				return
			}
			if message = message[n:]; !yield(f) {
				return
			}
		}
	}
}

func readField(message []byte) (f field, length int) {
	number, kind, start := protowire.ConsumeTag(message)
	if start < 0 {
		return f, start
	}
	switch f.tag = protowire.EncodeTag(number, kind); kind {
	case protowire.VarintType:
		f.number, length = protowire.ConsumeVarint(message[start:])
	case protowire.BytesType:
		f.bytes, length = protowire.ConsumeBytes(message[start:])
	default:
		length = protowire.ConsumeFieldValue(number, kind, message[start:])
	}
	if length < 0 {
		return f, length
	}
	return f, start + length
}

// at follows field numbers down nested messages, and returns the last value there.
func (r *reader) at(message []byte, path ...protowire.Number) []byte {
	for _, number := range path {
		parent := message
		message = nil
		for f := range r.fields(parent) {
			if f.tag == bytesTag(number) {
				message = f.bytes
			}
		}
	}
	return message
}

// lookup finds a key in a map field.
func (r *reader) lookup(message []byte, number protowire.Number, key string) (value []byte) {
	for f := range r.fields(message) {
		if f.tag == bytesTag(number) && string(r.at(f.bytes, 1)) == key {
			value = r.at(f.bytes, 2)
		}
	}
	return value
}

// wrapped reads a google.protobuf.UInt64Value or UInt32Value on top of an earlier one.
func (r *reader) wrapped(message []byte, value uint64) uint64 {
	for f := range r.fields(message) {
		if f.tag == varintTag(1) {
			value = f.number
		}
	}
	return value
}

// writer builds a message.
type writer []byte

func (w *writer) varint(number protowire.Number, value uint64) {
	if value != 0 {
		*w = protowire.AppendVarint(protowire.AppendVarint(*w, varintTag(number)), value)
	}
}

func (w *writer) text(number protowire.Number, value string) {
	if value != "" {
		*w = protowire.AppendString(protowire.AppendVarint(*w, bytesTag(number)), value)
	}
}

// open starts a nested message, which close ends.
func (w *writer) open(number protowire.Number) (start int) {
	*w = append(protowire.AppendVarint(*w, bytesTag(number)), 0)
	return len(*w)
}

func (w *writer) close(start int) {
	length := uint64(len(*w) - start)
	if extra := protowire.SizeVarint(length) - 1; extra > 0 {
		*w = slices.Insert(*w, start, make([]byte, extra)...)
	}
	protowire.AppendVarint((*w)[:start-1], length)
}
