// Package accesslog reads Envoy's access logs, and gives their requests in the order in which they began.
package accesslog

import (
	"encoding/binary"
	"time"

	"envoy-rls/descriptors"
)

// The fields of a record besides a request's entries.
const (
	FieldStartTime = "start_time"
	FieldStatus    = "response_code"
	// FieldDuration is in milliseconds.
	FieldDuration = "duration"
	// FieldForwardedFor is the whole header, as the application got it.
	FieldForwardedFor = "x_forwarded_for"
	// FieldBody is what the request's body held, as a JSON object.
	FieldBody = "body"
)

// BodyField names a key within the field FieldBody. Log.Has can be asked for it.
func BodyField(key string) string { return FieldBody + "." + key }

// Record is one request. It is packed, since many wait to be sorted.
type Record struct {
	micros int64
	packed string
}

// Time is when the request began.
func (r Record) Time() time.Time { return time.UnixMicro(r.micros) }

// Fields has the values that the line has, under the entries' names.
func (r Record) Fields() descriptors.Entries {
	fields := make(descriptors.Entries, 0, 12)
	for rest := r.packed; rest != ""; {
		var field descriptors.Entry
		field.Key, rest = unpack(rest)
		field.Value, rest = unpack(rest)
		fields = append(fields, field)
	}
	return fields
}

func pack(packed []byte, text []byte) []byte {
	return append(binary.AppendUvarint(packed, uint64(len(text))), text...)
}

func unpack(packed string) (text, rest string) {
	length, n := binary.Uvarint([]byte(packed[:min(len(packed), binary.MaxVarintLen32)]))
	return packed[n:][:length], packed[n:][length:]
}
