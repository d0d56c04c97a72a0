package wire

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// Writer builds a message. Like generated code, it leaves out a number that is 0 and a string that is empty.
type Writer []byte

func (w *Writer) tag(tag Tag) { *w = protowire.AppendVarint(*w, uint64(tag)) }

// Varint writes a number or an enum.
func (w *Writer) Varint(number Number, value uint64) {
	if value != 0 {
		w.tag(Varint(number))
		*w = protowire.AppendVarint(*w, value)
	}
}

// String writes a string, bytes, or a message that is encoded already.
func (w *Writer) String(number Number, value string) {
	if value != "" {
		w.tag(Bytes(number))
		*w = protowire.AppendString(*w, value)
	}
}

// Nested is a message that is being written inside another.
type Nested struct {
	// lengthAt is the byte that is kept for its length, which is enough below 128 bytes.
	lengthAt int
}

// Open starts a nested message. All that is written until Close is in it.
func (w *Writer) Open(number Number) Nested {
	w.tag(Bytes(number))
	nested := Nested{lengthAt: len(*w)}
	*w = append(*w, 0)
	return nested
}

// Close ends a nested message, and moves it on if its length needs more than one byte.
func (w *Writer) Close(nested Nested) {
	contentAt := nested.lengthAt + 1
	length := uint64(len(*w) - contentAt)
	if moreBytes := protowire.SizeVarint(length) - 1; moreBytes > 0 {
		*w = slices.Insert(*w, contentAt, make([]byte, moreBytes)...)
	}
	// Appending to the part before the length writes over the bytes that were kept for it.
	protowire.AppendVarint((*w)[:nested.lengthAt], length)
}
