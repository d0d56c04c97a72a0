// Package pack joins strings so that they can be told apart again, whatever bytes they hold.
//
// Each string follows its length, which is an unsigned varint. Keys in Redis are hashes of packed strings,
// so this format never changes.
package pack

import "encoding/binary"

// Append adds the parts to packed.
func Append[Text string | []byte](packed []byte, parts ...Text) []byte {
	for _, part := range parts {
		packed = binary.AppendUvarint(packed, uint64(len(part)))
		packed = append(packed, part...)
	}
	return packed
}

// Cut takes the first string off packed. It reports false when packed is empty or ends too soon.
func Cut(packed string) (first, rest string, ok bool) {
	prefix := packed[:min(len(packed), binary.MaxVarintLen64)]
	length, prefixLength := binary.Uvarint([]byte(prefix))
	if prefixLength <= 0 {
		return "", "", false
	}
	rest = packed[prefixLength:]
	if length > uint64(len(rest)) {
		return "", "", false
	}
	return rest[:length], rest[length:], true
}
