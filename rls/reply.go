package rls

import (
	"maps"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"envoy-rls/descriptors"
	"envoy-rls/envoy/chain"
	"envoy-rls/internal/limiter"
)

const codeOK, codeOverLimit = 1, 2

func codeOf(passes bool) uint64 {
	if passes {
		return codeOK
	}
	return codeOverLimit
}

// encodeReply writes envoy.service.ratelimit.v3.RateLimitResponse.
func encodeReply(d *limiter.Decision, descriptorCount int) []byte {
	w := make(writer, 0, 128)
	w.varint(1, codeOf(d.Reason.Passes()))
	for i := range descriptorCount {
		status := w.open(2)
		if d.Policy != nil && d.Policy.HasRules() {
			w.ruleStatus(d, i)
		} else {
			w.classStatus(d)
		}
		w.close(status)
	}
	// Headers append, so when the body stage follows they are left to it.
	if !d.Next.Body {
		var room [5]header
		w.answer(answer(d, room[:0]))
	}
	w.metadata(d)
	return w
}

func (w *writer) answer(headers []header, body string) {
	for _, h := range headers {
		w.header(3, h)
	}
	w.text(5, body)
}

// classStatus is the same for every descriptor, since they are read as one request.
func (w *writer) classStatus(d *limiter.Decision) {
	w.varint(1, codeOf(d.Reason.Passes()))
	for i := range d.States {
		if name := d.Plan.Uses[i].Limit.Name; name == d.Quota.Name {
			w.quota(d, i, d.Quota, name)
			return
		}
	}
}

func (w *writer) ruleStatus(d *limiter.Decision, descriptor int) {
	i := slices.IndexFunc(d.Plan.Uses, func(use descriptors.Use) bool { return use.Descriptor == descriptor })
	switch {
	case slices.Contains(d.Plan.Unlimited, descriptor):
		w.varint(1, codeOK)
		w.varint(3, math.MaxUint32)
	case i >= 0 && d.States != nil && d.States[i].Unknown:
		w.varint(1, codeOK)
	case i < 0 || d.States == nil:
		w.varint(1, codeOf(d.Reason.Passes() || i < 0 && d.Reason != limiter.BadCall))
	default:
		limit := d.Plan.Uses[i].Limit
		w.varint(1, codeOf(d.States[i].Fits || limit.Shadow))
		w.quota(d, i, d.QuotaOf(i), limit.Origin.Name)
	}
}

func saturate(n int64) uint64 { return uint64(min(n, math.MaxUint32)) }

func (w *writer) quota(d *limiter.Decision, i int, quota limiter.Quota, name string) {
	bucket := &d.Plan.Buckets[i]
	limit := w.open(2)
	w.varint(1, saturate(bucket.Limit))
	unit, multiplier := unitOf(bucket.Spec.Window)
	w.varint(2, unit)
	w.text(3, name)
	if multiplier > 1 {
		wrapper := w.open(4)
		w.varint(1, multiplier)
		w.close(wrapper)
	}
	w.close(limit)
	w.varint(3, saturate(quota.Remaining))
	// Envoy cuts a fraction off, which would tell a client to come back too soon.
	reset := w.open(4)
	w.varint(1, uint64(d.ResetSeconds(quota)))
	w.close(reset)
}

// unitOf is the longest unit that divides the window, or the unknown unit.
func unitOf(window time.Duration) (unit, multiplier uint64) {
	for number, length := range unitLengths {
		if length > unitLengths[unit] && window%length == 0 {
			unit, multiplier = uint64(number), uint64(window/length)
		}
	}
	return unit, multiplier
}

// metadata writes the reply's google.protobuf.Struct, if there is anything to say.
func (w *writer) metadata(d *limiter.Decision) {
	if d.Policy == nil {
		return
	}
	if d.Policy.HasRules() {
		w.ruleMetadata(d)
		return
	}
	// A request that no class took has paid nothing, so settle must still charge its rejection.
	decided := d.Policy.Chain.Guard && d.Stage == descriptors.StageLimit && d.Reason != limiter.Unmatched
	if !decided && d.Ticket == "" {
		return
	}
	start := w.open(6)
	w.member(decided, descriptors.KeyDecided, "")
	w.member(d.Next.Body, descriptors.KeyBody, "")
	w.member(d.Next.Body, descriptors.KeyTicket, d.Ticket)
	if d.Next.Body {
		w.member(true, chain.KeyLane, laneOf(&d.Plan.Caller))
	}
	w.member(d.Next.Release, descriptors.KeyLease, d.Ticket)
	w.member(d.Next.Charge, descriptors.KeyCharge, d.Ticket)
	w.member(d.Next.Rejected, descriptors.KeyGuarded, d.Ticket)
	w.close(start)
}

// member writes a string, or true for an empty one.
func (w *writer) member(wanted bool, key, text string) {
	if !wanted {
		return
	}
	entry := w.open(1)
	w.text(1, key)
	value := w.open(2)
	if w.text(3, text); text == "" {
		w.varint(4, 1)
	}
	w.close(value)
	w.close(entry)
}

// ruleMetadata gives the metadata of the rules that had room. Where two set one key, the first stands.
func (w *writer) ruleMetadata(d *limiter.Decision) {
	var merged map[string]any
	for i, use := range d.Plan.Uses {
		if use.Limit.Origin.Metadata != nil && (d.States == nil || d.States[i].Fits || use.Limit.Shadow) {
			merged = mergeMetadata(merged, use.Limit.Origin.Metadata)
		}
	}
	if merged == nil {
		return
	}
	// The loader admits only values that JSON has, so neither step can fail.
	metadata, _ := structpb.NewStruct(map[string]any{"domain": d.Domain, "metadata": merged})
	encoded, _ := proto.Marshal(metadata)
	w.text(6, string(encoded))
}

// mergeMetadata changes neither map, since they belong to the policy.
func mergeMetadata(first, second map[string]any) map[string]any {
	merged := maps.Clone(second)
	for key, value := range first {
		inner, isMap := value.(map[string]any)
		if other, bothMaps := second[key].(map[string]any); isMap && bothMaps {
			value = mergeMetadata(inner, other)
		}
		merged[key] = value
	}
	return merged
}
