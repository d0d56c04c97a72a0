package admin

import (
	"errors"
	"sync"
	"time"

	"envoy-rls/descriptors"
	"envoy-rls/store"
)

// State is what the replica knows of itself.
type State struct {
	Version  string
	Store    string
	Policies *descriptors.Set
	LoadedAt time.Time
	// PolicyError is why the files are not in force.
	PolicyError error
	// StoreError is why the store takes no operations.
	StoreError error
	Draining   bool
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
