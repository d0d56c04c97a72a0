package limiter

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"envoy-rls/descriptors"
	"envoy-rls/store"
	"envoy-rls/store/memory"
	"envoy-rls/test/policytest"
)

var errDown = errors.New("down")

// faultyStore keeps the operations that it is sent, and fails with err while that is set.
type faultyStore struct {
	store.Store
	err error
	// delay is how long each answer takes.
	delay time.Duration

	mu  sync.Mutex
	ops []store.Op
}

func (s *faultyStore) Decide(ctx context.Context, op store.Op) (store.Result, error) {
	op.Buckets = slices.Clone(op.Buckets)
	s.mu.Lock()
	s.ops = append(s.ops, op)
	s.mu.Unlock()

	timeLeft := time.Until(op.Deadline)
	if s.delay > 0 && timeLeft < s.delay {
		time.Sleep(timeLeft)
		return store.Result{}, store.ErrOverloaded
	}
	time.Sleep(s.delay)
	if s.err != nil {
		return store.Result{}, s.err
	}
	return s.Store.Decide(ctx, op)
}

func (s *faultyStore) lastOp() store.Op { return s.ops[len(s.ops)-1] }

// newLimiter takes a policy without its domain and defaults.
func newLimiter(t *testing.T, policy string) (*Limiter, *faultyStore) {
	t.Helper()
	counts := &faultyStore{Store: memory.New(memory.Options{})}
	return New(policytest.Set(t, policytest.Preamble+policy), Options{Store: counts}), counts
}

// oneClass takes every route. The caller eve is suspended.
func oneClass(fields string) string {
	return "callers: [{ sub: eve, suspended: true }]\nclasses: { c: { routes: /*, " + fields + " } }"
}

// admit asks as a gateway that asks only once.
func admit(ctx context.Context, l *Limiter, entries string) *Decision {
	return admitCosting(ctx, l, entries, 0)
}

func admitCosting(ctx context.Context, l *Limiter, entries string, cost int64) *Decision {
	request := policytest.Request(entries)
	request.Cost = cost
	d, _ := l.Admit(ctx, request, descriptors.Capabilities{})
	return d
}
