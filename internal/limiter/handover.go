package limiter

import (
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"envoy-rls/descriptors"
	"envoy-rls/store"
)

// writtenHandover is a descriptors.Handover as a ticket holds it.
type writtenHandover struct {
	Class          string
	Refusal        descriptors.Refusal
	OnStoreFailure descriptors.FailureMode
	Limits         []writtenLimit `json:",omitempty"`
}

// writtenLimit names the caller's bucket by its ID, since its owner may hold a credential.
type writtenLimit struct {
	Class, Name  string
	Per          descriptors.Per
	Counts       string              `json:",omitempty"`
	Charge       *descriptors.Charge `json:",omitempty"`
	Shadow       bool                `json:",omitzero"`
	Spec, Shape  string
	Algorithm    store.Algorithm
	Milliseconds int64
	Limit        int64
	Burst        int64       `json:",omitzero"`
	Kind         string      `json:",omitempty"`
	Scope        store.Scope `json:",omitzero"`
	ID           store.ID    `json:",omitzero"`
}

func encodeHandover(h *descriptors.Handover, counts store.Store) string {
	written := writtenHandover{Class: h.Class, Refusal: h.Refusal, OnStoreFailure: h.OnStoreFailure}
	for _, deferred := range h.Deferred {
		limit, b := deferred.Limit, deferred.Bucket
		w := writtenLimit{
			Class: deferred.Class.Name, Name: limit.Name, Per: limit.Per,
			Counts: limit.Counts, Charge: limit.Charge, Shadow: limit.Shadow,
			Spec: b.Spec.Name, Shape: b.Spec.Shape, Algorithm: b.Spec.Algorithm,
			Milliseconds: b.Spec.Window.Milliseconds(),
			Limit:        b.Limit, Burst: b.Burst, Kind: deferred.Kind, Scope: b.Scope,
		}
		if deferred.Kind != "" {
			w.ID = counts.Identify(&b)
		}
		written.Limits = append(written.Limits, w)
	}
	text, _ := json.Marshal(written) // All of its text is from a policy, and so valid UTF-8.
	return string(text)
}

// decodeHandover returns nil for a text that no replica could have written.
func decodeHandover(text, domain string) *descriptors.Handover {
	var written writtenHandover
	if json.Unmarshal([]byte(text), &written) != nil || len(written.Limits) > descriptors.MaxDeferred {
		return nil
	}
	h := &descriptors.Handover{Class: written.Class, Refusal: written.Refusal, OnStoreFailure: written.OnStoreFailure}
	for _, w := range written.Limits {
		if !w.isValid() {
			return nil
		}
		h.Deferred = append(h.Deferred, w.deferred(domain))
	}
	return h
}

func (w *writtenLimit) isValid() bool {
	isAmount := func(n int64) bool { return n >= 0 && n <= store.MaxAmount }
	hasWindow := w.Milliseconds > 0 && w.Milliseconds <= store.MaxWindow.Milliseconds()
	return hasWindow && w.Algorithm <= store.InFlight && isAmount(w.Limit) && isAmount(w.Burst)
}

func (w *writtenLimit) deferred(domain string) descriptors.Deferred {
	window := time.Duration(w.Milliseconds) * time.Millisecond
	limit := &descriptors.Limit{
		Name: w.Name, Per: w.Per, Counts: w.Counts, Charge: w.Charge, Shadow: w.Shadow,
		Spec:  store.Spec{Name: w.Spec, Shape: w.Shape, Algorithm: w.Algorithm, Window: window},
		Label: store.Label{Domain: domain, Class: w.Class, Limit: w.Name},
	}
	return descriptors.Deferred{
		Use: descriptors.Use{Limit: limit, Class: &descriptors.Class{Name: w.Class}, Kind: w.Kind},
		Bucket: store.Bucket{
			Spec: &limit.Spec, Label: &limit.Label, Limit: w.Limit, Burst: w.Burst, Scope: w.Scope,
			ID: w.ID, Owner: fmt.Sprint(w.ID),
		},
	}
}
