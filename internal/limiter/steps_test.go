package limiter

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"envoy-rls/descriptors"
	"envoy-rls/store"
	"envoy-rls/test/policytest"
	"envoy-rls/test/testbed"
)

const guardedPolicy = `
identity: { jwt: [{ issuer: one, audiences: api, jwks: keys.json }] }
callers: [{ ip: 192.0.2.66, suspended: true }]
classes:
  api: { routes: /api, anonymous: visitors, limits: { per: sub, limit: 100 } }
  open: { routes: /open, limits: { per: ip, limit: 100 } }
  visitors:
    guard: true
    limits:
      - { name: requests, per: ip, limit: 2 }
      - { name: slots, per: ip, in_flight: 5 }
      - { name: everybody, per: all, limit: 100 }
`

const visitor = "path=/api remote_address=192.0.2.1"

// expectVisitorsRequests also expects that the limits that no guard looks at are untouched.
func expectVisitorsRequests(t *testing.T, l *Limiter, requests int64) {
	t.Helper()
	policytest.ExpectUsed(t, l, visitor, policytest.Used{"requests": requests, "slots": 0, "everybody": 0})
}

func TestGuardChargesNothingAndLeavesATicket(t *testing.T) {
	l, _ := newLimiter(t, guardedPolicy)
	d, ticket := l.Guard(t.Context(), policytest.Request(visitor))
	testbed.Equal(t, "reason", d.Reason, Allowed)
	testbed.Equal(t, "quota", d.Quota, Quota{})
	testbed.Equal(t, "final", d.Final, false)
	expectVisitorsRequests(t, l, 0)

	if ticket == nil || len(ticket.Buckets) != 1 {
		t.Fatalf("the ticket is %+v", ticket)
	}
	testbed.Equal(t, "the ticket's limit", ticket.Buckets[0].Limit.Name, "requests")
	testbed.Equal(t, "needs", ticket.Needs, descriptors.Needs{Rejection: true})
	testbed.Equal(t, "lease", ticket.Lease, store.NoLease)
}

func TestGuardLeavesNoTicketWhereItHasNothingToCharge(t *testing.T) {
	for _, c := range []struct{ name, policy, entries string }{
		{name: "no guard", policy: strings.Replace(guardedPolicy, "guard: true", "", 1), entries: visitor},
		{name: "no class", policy: guardedPolicy, entries: "path=/other remote_address=192.0.2.1"},
		{name: "a class without a guard", policy: guardedPolicy, entries: "path=/open remote_address=192.0.2.1"},
		{name: "no address", policy: guardedPolicy, entries: "path=/api"},
		{name: "suspended, for Admit to refuse", policy: guardedPolicy, entries: "path=/api remote_address=192.0.2.66"},
	} {
		l, _ := newLimiter(t, c.policy)
		d, ticket := l.Guard(t.Context(), policytest.Request(c.entries))
		testbed.Equal(t, c.name+": reason", d.Reason, Allowed)
		testbed.Equal(t, c.name+": ticket", ticket, nil)
	}
}

// A class that admits no anonymous caller must still let credentials be verified.
func TestGuardPassesUnderALimitOfZero(t *testing.T) {
	l, _ := newLimiter(t, strings.Replace(guardedPolicy, "limit: 2", "limit: 0", 1))
	d, _ := l.Guard(t.Context(), policytest.Request(visitor))
	testbed.Equal(t, "Guard", d.Reason, Allowed)
	testbed.Equal(t, "Admit", admit(t.Context(), l, visitor).Reason, Blocked)
}

func TestOnlyRejectedCredentialsSpendWhatGuardLooksAt(t *testing.T) {
	l, _ := newLimiter(t, guardedPolicy)
	for _, request := range []struct {
		outcome descriptors.Outcome
		used    int64
	}{
		{outcome: descriptors.Outcome{}, used: 0},
		{outcome: descriptors.Outcome{Response: &descriptors.Response{Status: http.StatusUnauthorized}}, used: 0},
		{outcome: descriptors.Outcome{CredentialRejected: true}, used: 1},
		{outcome: descriptors.Outcome{CredentialRejected: true}, used: 2},
	} {
		_, ticket := l.Guard(t.Context(), policytest.Request(visitor))
		l.Settle(t.Context(), ticket, request.outcome)
		expectVisitorsRequests(t, l, request.used)
	}

	d, ticket := l.Guard(t.Context(), policytest.Request(visitor))
	testbed.Equal(t, "reason", d.Reason, OverLimit)
	testbed.Equal(t, "final", d.Final, true)
	testbed.Equal(t, "a refusal's ticket", ticket, nil)

	d, _ = l.Guard(t.Context(), policytest.Request("path=/api remote_address=192.0.2.2"))
	testbed.Equal(t, "another address", d.Reason, Allowed)
}

func TestLeases(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, _ := newLimiter(t, oneClass("limits: { per: ip, in_flight: 1, lease: 30s }"))
		take := func(what string, want Reason) *Ticket {
			d, ticket := l.Admit(t.Context(), policytest.Request(""), descriptors.Capabilities{})
			testbed.Equal(t, what, d.Reason, want)
			testbed.Equal(t, what+": quota", d.Quota, Quota{})
			return ticket
		}
		release := func(ticket *Ticket) { l.Settle(t.Context(), ticket, descriptors.Outcome{}) }

		first := take("the first", Allowed)
		refused := take("a second", TooManyInFlight)
		testbed.Equal(t, "a refusal's ticket", refused, nil)

		time.AfterFunc(40*time.Millisecond, func() { release(first) })
		take("one that races the release", Allowed)
		release(first)
		take("after a repeat of the old release", TooManyInFlight)

		time.Sleep(30 * time.Second)
		abandoned, cancel := context.WithCancel(t.Context())
		cancel()
		testbed.Equal(t, "after a lost release", admit(abandoned, l, "").Reason, Allowed)
		last := take("after a call that Envoy gave up on", Allowed)
		release(last)
	})
}

// observed is what these tests keep of a decision.
type observed struct {
	step              Step
	final, authFailed bool
}

type observer struct{ heard []observed }

func (o *observer) Decided(d *Decision) {
	o.heard = append(o.heard, observed{step: d.Step, final: d.Final, authFailed: d.CredentialRejected})
}

func observe(l *Limiter) *observer {
	o := &observer{}
	l.options.Observer = o
	return o
}

func (o *observer) expect(t *testing.T, want ...observed) {
	t.Helper()
	if !slices.Equal(o.heard, want) {
		t.Errorf("the observer heard of %+v, want %+v", o.heard, want)
	}
}

func TestSettlingIsNoRequestOfItsOwn(t *testing.T) {
	l, _ := newLimiter(t, oneClass("limits: { per: ip, in_flight: 1 }"))
	o := observe(l)
	_, ticket := l.Admit(t.Context(), policytest.Request(""), descriptors.Capabilities{})
	l.Settle(t.Context(), ticket, descriptors.Outcome{})
	o.expect(t, observed{step: StepAdmit, final: true}, observed{step: StepSettle, final: false})
}

func TestTheObserverHearsOfARejectedCredential(t *testing.T) {
	l, _ := newLimiter(t, guardedPolicy)
	o := observe(l)
	_, ticket := l.Guard(t.Context(), policytest.Request(visitor))
	l.Settle(t.Context(), ticket, descriptors.Outcome{CredentialRejected: true})
	o.expect(t, observed{step: StepGuard}, observed{step: StepSettle, authFailed: true})
}
