package rls

import (
	"errors"
	"time"

	"envoy-rls/descriptors"
	"envoy-rls/store"
)

// The stated limits on a call. Envoy's own limit on all of a request's headers is 60 KiB.
const (
	maxDescriptors = 128
	maxEntries     = 128
	maxValueBytes  = 256 << 10
	maxCallBytes   = 4 << 20
)

var errTooLarge = errors.New("the call is past the limits of size")

// unitLengths is by the numbers of envoy.type.v3.RateLimitUnit, which a reply's units share. Only replies have a week.
var unitLengths = [...]time.Duration{
	1: time.Second, 2: time.Minute, 3: time.Hour, 4: day, 5: 30 * day, 6: 365 * day, 7: 7 * day,
}

const day = 24 * time.Hour

// requestDecoder reads envoy.service.ratelimit.v3.RateLimitRequest.
// All strings are slices of one copy of the message, and all entries of one array.
type requestDecoder struct {
	reader
	message []byte
	text    string
	entries descriptors.Entries
}

// decode keeps nothing of the message. On an error, the request has the domain if that could be read.
func (d *requestDecoder) decode(r *descriptors.Request) error {
	if len(d.message) > maxCallBytes {
		return errTooLarge
	}
	d.text = string(d.message)
	for f := range d.fields(d.message) {
		switch f.tag {
		case bytesTag(1):
			r.Domain = d.stringOf(f)
		case bytesTag(2):
			if len(r.Descriptors) == maxDescriptors {
				return errTooLarge
			}
			r.Descriptors = append(r.Descriptors, d.descriptor(f.bytes))
		case varintTag(3):
			r.Cost = int64(uint32(f.number))
		}
	}
	return d.err
}

func (d *requestDecoder) stringOf(f field) string {
	if len(f.bytes) > maxValueBytes {
		d.err = errTooLarge
	}
	start := cap(d.message) - cap(f.bytes)
	return d.text[start : start+len(f.bytes)]
}

func (d *requestDecoder) descriptor(message []byte) (descriptor descriptors.Descriptor) {
	first := len(d.entries)
	var cost uint64
	var limit override
	for f := range d.fields(message) {
		switch f.tag {
		case bytesTag(1):
			if len(d.entries)-first == maxEntries {
				d.err = errTooLarge
				return descriptor
			}
			d.entries = append(d.entries, d.entry(f.bytes))
		case bytesTag(2):
			limit.read(&d.reader, f.bytes)
		case bytesTag(3):
			cost, descriptor.CostStated = d.wrapped(f.bytes, cost), true
		case varintTag(4):
			descriptor.Refund = f.number != 0
		}
	}
	descriptor.Entries = d.entries[first:len(d.entries):len(d.entries)]
	descriptor.Cost = int64(min(cost, uint64(store.MaxAmount+1)))
	descriptor.Override = limit.resolve()
	return descriptor
}

func (d *requestDecoder) entry(message []byte) (entry descriptors.Entry) {
	for f := range d.fields(message) {
		switch f.tag {
		case bytesTag(1):
			entry.Key = d.stringOf(f)
		case bytesTag(2):
			entry.Value = d.stringOf(f)
		}
	}
	return entry
}

type override struct {
	requests, unit, multiplier uint32
}

func (o *override) read(r *reader, message []byte) {
	for f := range r.fields(message) {
		switch f.tag {
		case varintTag(1):
			o.requests = uint32(f.number)
		case varintTag(2):
			o.unit = uint32(f.number)
		case bytesTag(3):
			o.multiplier = uint32(r.wrapped(f.bytes, uint64(o.multiplier)))
		}
	}
}

// resolve leaves the rule's own limit in force when the unit is unknown.
func (o *override) resolve() descriptors.Override {
	if o.unit == 0 || int(o.unit) >= len(unitLengths) {
		return descriptors.Override{}
	}
	unit := unitLengths[o.unit]
	return descriptors.Override{Limit: int64(o.requests), Window: unit * min(time.Duration(max(o.multiplier, 1)), store.MaxWindow/unit)}
}
