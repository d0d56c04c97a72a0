package events

import (
	"errors"

	"envoy-rls/descriptors"
	"envoy-rls/internal/limiter"
	"envoy-rls/store"
)

// Decided implements limiter.Observer.
func (w *Writer) Decided(d *limiter.Decision) {
	var domain string
	if d.Policy != nil {
		domain = d.Policy.Domain
	}
	if d.StaleChain {
		w.Emit(Degraded(domain, EnvoyConfigStale), 1)
	}
	if errors.Is(d.StoreError, store.ErrOverloaded) {
		w.Emit(Degraded(domain, StoreOverloaded), 1)
	}
	if d.AuthFailed {
		w.Emit(about(AuthFailed, d), 1)
	}
	if d.Plan.IdentityMissing {
		w.Emit(about(IdentityMissing, d), 1)
	}
	if d.RPC != nil && d.Reason.Passes() {
		for tool, calls := range d.RPC.ToolCalls {
			event := about(ToolCallRequest, d)
			event.ToolName = tool
			w.Emit(event, calls)
		}
	}
	w.emitLimited(d)
}

func (w *Writer) emitLimited(d *limiter.Decision) {
	switch result := d.Result(); {
	case result == limiter.ResultRefused && d.Final():
		event := limited(d, d.Refusing)
		event.Reason, event.HTTPStatus = string(d.Reason), d.HTTPStatus()
		w.Emit(event, 1)
	case result == limiter.ResultFailedOpen && d.Final():
		first := limiter.None
		if len(d.Plan.Uses) > 0 {
			first = 0
		}
		event := limited(d, first)
		event.Reason, event.FailedOpen = string(StoreUnavailable), true
		w.Emit(event, 1)
	case d.ShadowRefusing != limiter.None && (d.Stage == descriptors.StageLimit || d.Stage == descriptors.StageBody):
		event := limited(d, d.ShadowRefusing)
		event.Reason, event.Shadow = string(limiter.OverLimit), true
		w.Emit(event, 1)
	}
}

func about(kind Kind, d *limiter.Decision) Event {
	event := Event{Kind: kind, Class: d.ClassName(), Tier: d.Plan.Caller.Tier}
	if d.Policy == nil {
		return event
	}
	if event.Domain = d.Policy.Domain; d.Policy.AuditActors {
		entries := d.Plan.Caller.Entries
		event.Actor = Actor{entries.Get(descriptors.EntrySubject), entries.Get(descriptors.EntryOrgID), entries.Get(descriptors.EntryClientID)}
	}
	return event
}

func limited(d *limiter.Decision, bucket int) Event {
	event := about(RateLimited, d)
	if bucket != limiter.None {
		use := d.Plan.Uses[bucket]
		event.LimitName, event.Limit, event.IdentityKind = use.Limit.Name, d.Plan.Buckets[bucket].Capacity(), use.Kind
	}
	return event
}
