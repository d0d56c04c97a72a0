package testbed

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"envoy-rls/store"
)

const healthWait = 30 * time.Second

// Observer keeps what a store reports. Its zero value is ready.
type Observer struct {
	mu         sync.Mutex
	known      bool
	fault      error
	faults     int
	operations int
	debts      int
	losses     map[store.LossCause]int64
	discards   map[string]int
}

// RoundTrip implements store.Observer.
func (m *Observer) RoundTrip(operations int, _ time.Duration, _ error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.operations += operations
}

// Health implements store.Observer.
func (m *Observer) Health(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.known, m.fault = true, err
	if err != nil {
		m.faults++
	}
}

// Owed implements store.Observer.
func (m *Observer) Owed(change int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.debts += change
}

// Lost implements store.Observer.
func (m *Observer) Lost(loss store.Loss) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.losses == nil {
		m.losses = map[store.LossCause]int64{}
	}
	m.losses[loss.Cause] += loss.Amount
}

// Discarded implements store.Observer.
func (m *Observer) Discarded(rule string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.discards == nil {
		m.discards = map[string]int{}
	}
	m.discards[rule]++
}

func read[T any](m *Observer, value func() T) T {
	m.mu.Lock()
	defer m.mu.Unlock()
	return value()
}

// Fault is what is wrong with the store now.
func (m *Observer) Fault() error { return read(m, func() error { return m.fault }) }

// Faults counts the times that something was.
func (m *Observer) Faults() int { return read(m, func() int { return m.faults }) }

// Operations counts those that were sent, probes and debts included.
func (m *Observer) Operations() int { return read(m, func() int { return m.operations }) }

// Debts is how many are unpaid.
func (m *Observer) Debts() int { return read(m, func() int { return m.debts }) }

// Losses spells the amounts by cause, as in "map[stopped:3]".
func (m *Observer) Losses() string { return read(m, func() string { return fmt.Sprint(m.losses) }) }

// Discards counts the keys of a rule that were deleted.
func (m *Observer) Discards(rule string) int { return read(m, func() int { return m.discards[rule] }) }

// AwaitWell waits until the store is reported to take commands.
func (m *Observer) AwaitWell(t testing.TB) {
	t.Helper()
	Eventually(t, healthWait, func() error {
		if !read(m, func() bool { return m.known }) {
			return errors.New("the store's health is not known")
		}
		return m.Fault()
	})
}

// AwaitFault waits until the store is reported to have a fault with these words in it.
func (m *Observer) AwaitFault(t testing.TB, words string) {
	t.Helper()
	Eventually(t, healthWait, func() error {
		if fault := m.Fault(); fault == nil || !strings.Contains(fault.Error(), words) {
			return fmt.Errorf("the store's fault is %q, which lacks %q", fmt.Sprint(fault), words)
		}
		return nil
	})
}
