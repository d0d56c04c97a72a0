package limiter

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"envoy-rls/descriptors"
	"envoy-rls/descriptors/load"
	"envoy-rls/internal/body"
	"envoy-rls/store"
	"envoy-rls/store/memory"
	"envoy-rls/test/testbed"
)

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
	if left := time.Until(op.Deadline); s.delay > 0 && left < s.delay {
		time.Sleep(left)
		return store.Result{}, store.ErrOverloaded
	}
	time.Sleep(s.delay)
	if s.err != nil {
		return store.Result{}, s.err
	}
	return s.Store.Decide(ctx, op)
}

func parse(t *testing.T, policy string) *descriptors.Set {
	t.Helper()
	set, err := load.Parse(load.File{Content: []byte("domain: d\ndefaults: { window: 1m }\n" + policy)})
	if err != nil {
		t.Fatal(err)
	}
	return set
}

func newLimiter(t *testing.T, class string) (*Limiter, *faultyStore) {
	set := parse(t, "callers: [{ sub: eve, suspended: true }]\nclasses: { c: { routes: /*, "+class+" } }")
	counts := &faultyStore{Store: memory.New(memory.Options{})}
	return New(set, Options{Store: counts}), counts
}

// used spells what each of a caller's buckets holds, as in "[3 0]".
func used(t *testing.T, l *Limiter, entries string) string {
	plan, err := l.Inspect(t.Context(), request(entries))
	if err != nil {
		t.Fatal(err)
	}
	var amounts []int64
	for _, b := range plan.Buckets {
		amounts = append(amounts, b.State.Used)
	}
	return fmt.Sprint(amounts)
}

func request(text string) *descriptors.Request {
	var entries descriptors.Entries
	for entry := range strings.FieldsSeq(text) {
		key, value, _ := strings.Cut(entry, "=")
		entries = append(entries, descriptors.Entry{Key: key, Value: value})
	}
	return &descriptors.Request{Domain: "d", Descriptors: []descriptors.Descriptor{{Entries: entries}}}
}

// admit asks as a gateway that asks only once.
func admit(ctx context.Context, l *Limiter, r *descriptors.Request) *Decision {
	d, _ := l.Admit(ctx, r, descriptors.Capabilities{})
	return d
}

// withBody takes a request through Admit and Body.
func withBody(t *testing.T, l *Limiter, content string) (first, second *Decision) {
	first, ticket := l.Admit(t.Context(), request(""), descriptors.FullCapabilities)
	return first, l.Body(t.Context(), ticket, &Content{Request: body.Request{Content: []byte(content)}})
}

func TestWhenTheStoreGivesNoAnswer(t *testing.T) {
	for class, want := range map[string]struct {
		fallback   store.Fallback
		reason     Reason
		retryAfter time.Duration
	}{
		"on_store_failure: open":                 {store.LocalInOverload, FailedOpen, 0},
		"on_store_failure: closed":               {store.NoFallback, StoreUnavailable, time.Second},
		"on_store_failure: closed, shadow: true": {store.NoFallback, Allowed, 0},
	} {
		l, counts := newLimiter(t, class+", limits: { per: ip, limit: 1 }")
		counts.err = errors.New("down")
		d := admit(t.Context(), l, request(""))
		testbed.Equal(t, class+": fallback", counts.ops[0].Fallback, want.fallback)
		testbed.Equal(t, class+": reason", d.Reason, want.reason)
		testbed.Equal(t, class+": wait", d.RetryAfter, want.retryAfter)
		testbed.Equal(t, "a suspension", admit(t.Context(), l, request("sub=eve")).Reason, Suspended)
	}
}

func TestTheDefaultIsToDecideLocally(t *testing.T) {
	l, counts := newLimiter(t, "limits: { per: ip, limit: 1 }")
	admit(t.Context(), l, request(""))
	testbed.Equal(t, "fallback", counts.ops[0].Fallback, store.LocalAlways)
}

func costing(cost int64, r *descriptors.Request) *descriptors.Request {
	r.Cost = cost
	return r
}

const chargeAndSlot = "limits: [{ per: ip, limit: 1000, charge: { header: x-cost } }, { per: ip, in_flight: 1 }]"

func TestLookingAgainForASlotChargesNothingMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, counts := newLimiter(t, chargeAndSlot)
		admit(t.Context(), l, request("remote_address=192.0.2.1"))
		d := admit(t.Context(), l, costing(100, request("remote_address=192.0.2.1")))
		testbed.Equal(t, "reason", d.Reason, TooManyInFlight)
		testbed.Equal(t, "operations", len(counts.ops), 4)
		testbed.Equal(t, "used", used(t, l, "remote_address=192.0.2.1"), "[101 1]")
	})
}

func TestACostThatAnotherGatewayReportsIsKeptWhenTheStoreFails(t *testing.T) {
	l, counts := newLimiter(t, "on_store_failure: closed, "+chargeAndSlot)
	counts.err = errors.New("down")
	admit(t.Context(), l, costing(100, request("")))
	last := counts.ops[len(counts.ops)-1].Buckets
	if len(last) != 1 || last[0].Mode != store.Record || last[0].Cost != 100 {
		t.Errorf("the store was last sent %+v", last)
	}
}

func TestADecisionHasOneDeadline(t *testing.T) {
	for _, mode := range []string{"open", "local", "closed"} {
		synctest.Test(t, func(t *testing.T) {
			l, counts := newLimiter(t, "on_store_failure: "+mode+", limits: { per: ip, in_flight: 1 }")
			admit(t.Context(), l, request(""))
			counts.delay = 900 * time.Millisecond
			began := time.Now()
			testbed.Equal(t, mode, admit(t.Context(), l, request("")).Reason, TooManyInFlight)
			testbed.Equal(t, "time", time.Since(began), decisionTime)
			testbed.Equal(t, "the last look's fallback", counts.ops[len(counts.ops)-1].Fallback, store.NoFallback)

			hurried, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
			defer cancel()
			began = time.Now()
			admit(hurried, l, request(""))
			testbed.Equal(t, "time for a gateway that waits 20 ms", time.Since(began), 15*time.Millisecond)
		})
	}
}

func TestLeases(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, _ := newLimiter(t, "limits: { per: ip, in_flight: 1, lease: 30s }")
		take := func(what string, want Reason) *Ticket {
			d, ticket := l.Admit(t.Context(), request(""), descriptors.Capabilities{})
			testbed.Equal(t, what, d.Reason, want)
			testbed.Equal(t, what+": quota", d.Quota, Quota{})
			return ticket
		}
		release := func(ticket *Ticket) { l.Settle(t.Context(), ticket, descriptors.Outcome{}) }

		held := take("the first", Allowed)
		testbed.Equal(t, "a refusal's ticket", take("a second", TooManyInFlight), nil)
		time.AfterFunc(40*time.Millisecond, func() { release(held) })
		take("one that races the release", Allowed)
		release(held)
		take("after a repeat of the old release", TooManyInFlight)
		time.Sleep(30 * time.Second)

		abandoned, cancel := context.WithCancel(t.Context())
		cancel()
		testbed.Equal(t, "after a lost release", admit(abandoned, l, request("")).Reason, Allowed)
		release(take("after a call that Envoy gave up on", Allowed))
	})
}

func TestBodySpeaksForAdmitToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, _ := newLimiter(t, "limits: [{ per: ip, limit: 3, window: 1h }, { per: ip, counts: ping, limit: 1 }]")
		for i, step := range [][2]string{
			{`{"method":"other"}`, "allowed ip_1h 2 0s"}, {`{"method":"ping"}`, "allowed ip_ping_1m 0 0s"}, {`{"method":"ping"}`, "over_limit ip_1h 0 1h0m0s"},
		} {
			first, d := withBody(t, l, step[0])
			testbed.Equal(t, fmt.Sprint("step ", i+1), fmt.Sprintf("%s %s %d %s", d.Reason, d.Quota.Name, d.Quota.Remaining, d.RetryAfter), step[1])
			testbed.Equal(t, "decisions that count", fmt.Sprint(first.Final, d.Final), "false true")
		}
	})
}

// finals keeps which decisions were final.
type finals []bool

func (f *finals) Decided(d *Decision) { *f = append(*f, d.Final) }

func TestSettlingIsNoRequestOfItsOwn(t *testing.T) {
	l, _ := newLimiter(t, "limits: { per: ip, in_flight: 1 }")
	var final finals
	l.options.Observer = &final
	_, ticket := l.Admit(t.Context(), request(""), descriptors.Capabilities{})
	l.Settle(t.Context(), ticket, descriptors.Outcome{})
	testbed.Equal(t, "which decisions count", fmt.Sprint(final), "[true false]")
}

func TestAShadowClassNeverRefusesABody(t *testing.T) {
	l, _ := newLimiter(t, "shadow: true, limits: { per: ip, counts: ping, limit: 0 }")
	for _, content := range []string{`{"method":"ping"}`, `not JSON`} {
		_, d := withBody(t, l, content)
		testbed.Equal(t, content, fmt.Sprint(d.Result, " ", d.Quota.Name), "shadow_refused ")
	}
}
