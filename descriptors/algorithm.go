package descriptors

import "envoy-rls/store"

// Algorithm is an algorithm as policies name it.
type Algorithm string

// The algorithms. No policy writes AlgorithmInFlight; the key `in_flight` implies it.
const (
	AlgorithmSliding     Algorithm = "sliding"
	AlgorithmFixed       Algorithm = "fixed"
	AlgorithmCalendar    Algorithm = "calendar"
	AlgorithmTokenBucket Algorithm = "token_bucket"
	AlgorithmInFlight    Algorithm = "in_flight"
)

// WindowAlgorithms are those that the key `algorithm` may name.
var WindowAlgorithms = []Algorithm{AlgorithmSliding, AlgorithmFixed, AlgorithmCalendar, AlgorithmTokenBucket}

// StoreAlgorithms has the store's algorithm for each name. That of AlgorithmCalendar depends on the Unit.
var StoreAlgorithms = map[Algorithm]store.Algorithm{
	AlgorithmSliding:     store.Sliding,
	AlgorithmFixed:       store.Fixed,
	AlgorithmTokenBucket: store.TokenBucket,
	AlgorithmInFlight:    store.InFlight,
}

// Algorithm names the limit's algorithm.
func (l *Limit) Algorithm() Algorithm {
	for name, algorithm := range StoreAlgorithms {
		if algorithm == l.Spec.Algorithm {
			return name
		}
	}
	return AlgorithmCalendar
}

// Window spells the limit's window, or its lease, in one way however the policy did.
func (l *Limit) Window() string {
	for _, unit := range Units {
		if unit.Calendar == l.Spec.Algorithm && unit.Length == l.Spec.Window {
			return unit.Name
		}
	}
	return FormatDuration(l.Spec.Window)
}
