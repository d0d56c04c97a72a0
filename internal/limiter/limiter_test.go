package limiter

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"envoy-rls/descriptors"
	"envoy-rls/internal/body"
	"envoy-rls/internal/testbed"
	"envoy-rls/store"
	"envoy-rls/store/memory"
)

// faultyStore fails with err while that is set.
type faultyStore struct {
	store.Store
	err error
}

func (s *faultyStore) Decide(ctx context.Context, op store.Op) (store.Result, error) {
	if s.err != nil {
		return store.Result{}, s.err
	}
	return s.Store.Decide(ctx, op)
}

func newLimiter(t *testing.T, class string) (*Limiter, *faultyStore) {
	set, err := descriptors.Parse(descriptors.File{Content: []byte(
		"domain: d\ndefaults: { window: 1m }\ncallers: [{ sub: eve, suspended: true }]\nclasses: { c: { routes: /*, " + class + " } }")})
	if err != nil {
		t.Fatal(err)
	}
	counts := &faultyStore{Store: memory.New(memory.Options{})}
	return New(set, Options{Store: counts}), counts
}

func request(text string) *descriptors.Request {
	var entries descriptors.Entries
	for entry := range strings.FieldsSeq(text) {
		key, value, _ := strings.Cut(entry, "=")
		entries = append(entries, descriptors.Entry{Key: key, Value: value})
	}
	return &descriptors.Request{Domain: "d", Descriptors: []descriptors.Descriptor{{Entries: entries}}}
}

func TestWhenTheStoreGivesNoAnswer(t *testing.T) {
	outage := &store.UnavailableError{Cause: errors.New("down"), RetryAfter: 1500 * time.Millisecond}
	for _, c := range []struct {
		class string
		err   error
		want  string
	}{
		{"on_store_failure: open", outage, "failed_open failed_open 0s"},
		{"on_store_failure: local", outage, "allowed over_limit 1m0s"},
		{"on_store_failure: closed", outage, "store_unavailable store_unavailable 2s"},
		{"on_store_failure: closed, shadow: true", outage, "allowed allowed 0s"},
		{"on_store_failure: open", store.ErrOverloaded, "allowed over_limit 1m0s"},
		{"on_store_failure: closed", store.ErrOverloaded, "allowed over_limit 1m0s"},
	} {
		synctest.Test(t, func(t *testing.T) {
			l, counts := newLimiter(t, c.class+", limits: { per: ip, limit: 1 }")
			counts.err = c.err
			first, second := l.Decide(t.Context(), request("")), l.Decide(t.Context(), request(""))
			testbed.Equal(t, fmt.Sprint(c), fmt.Sprint(first.Reason, " ", second.Reason, " ", second.RetryAfter), c.want)
			testbed.Equal(t, "a suspension", l.Decide(t.Context(), request("sub=eve")).Reason, Suspended)
		})
	}
}

func TestLeases(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, counts := newLimiter(t, "on_store_failure: local, limits: { per: ip, in_flight: 1, lease: 30s }")
		take := func(what string, want Reason) *Decision {
			d := l.Decide(t.Context(), request(""))
			testbed.Equal(t, what, d.Reason, want)
			return d
		}
		release := func(d *Decision) { l.Decide(t.Context(), request("stage=release lease="+d.Ticket)) }

		held := take("the first", Allowed)
		testbed.Equal(t, "its quota", held.Quota, Quota{})
		testbed.Equal(t, "a refusal's ticket", take("a second", TooManyInFlight).Ticket, "")
		time.AfterFunc(40*time.Millisecond, func() { release(held) })
		take("one that races the release", Allowed)
		release(held)
		take("after a repeat of the old release", TooManyInFlight)
		time.Sleep(30 * time.Second)

		abandoned, cancel := context.WithCancel(t.Context())
		cancel()
		testbed.Equal(t, "after a lost release", l.Decide(abandoned, request("")).Reason, Allowed)
		release(take("after a call that Envoy gave up on", Allowed))

		counts.err = errors.New("down")
		held = take("in an outage", Allowed)
		counts.err = nil
		release(held)
		counts.err = errors.New("down again")
		take("in the next outage", Allowed)
	})
}

func TestTheBodyStageSpeaksForBothStages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, _ := newLimiter(t, "limits: [{ per: ip, limit: 3, window: 1h }, { per: ip, counts: ping, limit: 1 }]")
		for i, step := range [][2]string{
			{`{"method":"other"}`, "allowed ip_1h 2 0s"}, {`{"method":"ping"}`, "allowed ip_ping_1m 0 0s"}, {`{"method":"ping"}`, "over_limit ip_1h 0 1h0m0s"},
		} {
			first := l.Decide(t.Context(), request("chain=x"))
			d := l.DecideBody(t.Context(), first.Ticket, &body.Request{Content: []byte(step[0])})
			testbed.Equal(t, fmt.Sprint("step ", i+1), fmt.Sprintf("%s %s %d %s", d.Reason, d.Quota.Name, d.Quota.Remaining, d.RetryAfter), step[1])
			testbed.Equal(t, "decisions that count", fmt.Sprint(first.Final(), d.Final()), "false true")
		}
		testbed.Equal(t, "a ticket that is none", l.DecideBody(t.Context(), "AAAA", &body.Request{}).Reason, BadCall)
	})
}

func TestSettlingIsNoRequestOfItsOwn(t *testing.T) {
	l, counts := newLimiter(t, "on_store_failure: closed, limits: { per: ip, in_flight: 1 }")
	counts.err = errors.New("down")
	var final []bool
	l.options.Observers = []Observer{ObserverFunc(func(d *Decision) { final = append(final, d.Final()) })}
	l.Decide(t.Context(), request("stage=release lease="+l.Decide(t.Context(), request("")).Ticket))
	testbed.Equal(t, "which decisions count", fmt.Sprint(final), "[true false]")
}

func TestAShadowClassNeverRefusesABody(t *testing.T) {
	l, _ := newLimiter(t, "shadow: true, limits: { per: ip, counts: ping, limit: 0 }")
	for _, content := range []string{`{"method":"ping"}`, `not JSON`} {
		d := l.DecideBody(t.Context(), l.Decide(t.Context(), request("chain=x")).Ticket, &body.Request{Content: []byte(content)})
		testbed.Equal(t, content, fmt.Sprint(d.Result(), " ", d.Quota.Name), "shadow_refused ")
	}
}

func FuzzTicket(f *testing.F) {
	f.Add(ticket{domain: "d", entries: descriptors.Entries{{Key: "sub", Value: "\xff"}}, cost: 3, lease: 7, result: ResultFailedOpen}.encode())
	f.Fuzz(func(t *testing.T, text string) {
		if first, ok := decodeTicket(text); ok {
			if second, _ := decodeTicket(first.encode()); !reflect.DeepEqual(first, second) {
				t.Errorf("%+v became %+v", first, second)
			}
		}
	})
}
