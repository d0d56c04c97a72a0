package accesslog

import (
	"cmp"
	"time"

	"envoy-rls/descriptors"
	"envoy-rls/internal/pack"
)

// The fields of a record besides a request's entries. The access log that `generate` sets up has the same names.
const (
	// FieldStartTime becomes Record.Time, and is not among Record.Fields.
	FieldStartTime = "start_time"
	FieldStatus    = "response_code"
	// FieldDuration is in milliseconds.
	FieldDuration = "duration"
	// FieldForwardedFor is the whole header, as the application got it.
	FieldForwardedFor = "x_forwarded_for"
	// FieldBody is what the request's body held, as a JSON object.
	FieldBody = "body"
	// FieldService is a JSON object of more fields, which the service has given Envoy. They outrank the line's own.
	FieldService = "envoy_rls"
)

const bodyFieldPrefix = FieldBody + "."

// BodyField names a key within FieldBody, such as body.software. Log.Has can be asked for it.
func BodyField(key string) string { return bodyFieldPrefix + key }

// usualFieldCount is enough room for the fields of most records.
const usualFieldCount = 12

// Record is one request.
type Record struct {
	unixMicros int64
	// packedFields has each name followed by its value. One string takes little memory, and many wait to be sorted.
	packedFields string
}

// Time is when the request began.
func (r Record) Time() time.Time { return time.UnixMicro(r.unixMicros) }

// Fields has the values that the line has, under the entries' names.
func (r Record) Fields() descriptors.Entries {
	fields := make(descriptors.Entries, 0, usualFieldCount)
	rest := r.packedFields
	for rest != "" {
		var field descriptors.Entry
		field.Key, rest, _ = pack.Cut(rest)
		field.Value, rest, _ = pack.Cut(rest)
		fields = append(fields, field)
	}
	return fields
}

func byTime(a, b Record) int { return cmp.Compare(a.unixMicros, b.unixMicros) }
