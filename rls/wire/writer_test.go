package wire_test

import (
	"bytes"
	"slices"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"envoy-rls/rls/wire"
)

// nest gives field 1 a message, as generated code does.
func nest(message []byte) []byte {
	tagged := protowire.AppendTag(nil, 1, protowire.BytesType)
	return protowire.AppendBytes(tagged, message)
}

// filler has bytes that differ from their neighbours, so that one that is moved wrongly shows.
func filler(length int) []byte {
	content := make([]byte, length)
	for i := range content {
		content[i] = byte(i + 1)
	}
	return content
}

// A length takes a second byte from 128 on, and a third from 16,384. Just below those, only the outer length grows.
func TestNestedMessagesWhoseLengthsTakeMoreBytes(t *testing.T) {
	lengths := []int{0, 1}
	for offset := -8; offset <= 2; offset++ {
		lengths = append(lengths, 128+offset, 16384+offset)
	}
	// This is field 2 with the number 7.
	neighbour := []byte{0x10, 7}
	for _, length := range lengths {
		content := filler(length)
		var w wire.Writer
		w.Varint(2, 7)
		outer := w.Open(1)
		inner := w.Open(1)
		w = append(w, content...)
		w.Close(inner)
		w.Varint(2, 7)
		w.Close(outer)
		w.Varint(2, 7)

		inOuter := slices.Concat(nest(content), neighbour)
		want := slices.Concat(neighbour, nest(inOuter), neighbour)
		if !bytes.Equal(w, want) {
			t.Errorf("with %d bytes: got %.12x in %d bytes, want %.12x in %d", length, w, len(w), want, len(want))
		}
	}
}

func TestZeroValuesAreLeftOut(t *testing.T) {
	var w wire.Writer
	w.Varint(1, 0)
	w.String(2, "")
	if len(w) != 0 {
		t.Errorf("it wrote %x", w)
	}
}
