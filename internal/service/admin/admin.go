// Package admin is the HTTP port: health, metrics and the status page.
package admin

import (
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"envoy-rls/descriptors"
	"envoy-rls/internal/telemetry/metrics"
	"envoy-rls/store"
)

// State is what the replica knows of itself.
type State struct {
	Version  string
	Store    string
	Policies *descriptors.Set
	LoadedAt time.Time
	// PolicyError is why the files are not in force, and StoreError why the store does not answer.
	PolicyError, StoreError error
	Draining                bool
}

// StoreIsOverloaded tells a store that answers and takes no charges from one that is down.
func (s State) StoreIsOverloaded() bool { return errors.Is(s.StoreError, store.ErrOverloaded) }

// Status holds a State for many goroutines.
type Status struct {
	mu    sync.Mutex
	state State
}

// Update changes the state.
func (s *Status) Update(change func(*State)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.state)
}

func (s *Status) current() State {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state
}

// NewMux serves pages that change nothing.
func NewMux(status *Status, m *metrics.Metrics) *http.ServeMux {
	// A store outage leaves a replica ready: taking them all out would only add an outage of the limiter.
	ready := func(w http.ResponseWriter, _ *http.Request) {
		if status.current().Draining {
			http.Error(w, "draining", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprint(w, "OK")
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "OK") })
	mux.HandleFunc("GET /readyz", ready)
	mux.HandleFunc("GET /healthcheck", ready)
	mux.Handle("GET /metrics", m.Handler())
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) { servePage(w, status.current(), m) })
	return mux
}
