package limiter

import (
	"slices"

	"envoy-rls/descriptors"
	"envoy-rls/store"
)

// Ticket is what Guard or Admit leaves for the later steps. A protocol may keep it in memory, or have the gateway
// carry it to any replica.
type Ticket struct {
	// Needs tells the protocol which later steps to take. The steps themselves go by Buckets, so a protocol that has
	// the gateway carry the ticket may leave this out.
	Needs  descriptors.Needs
	Domain string
	// Buckets are those that the later steps decide, under their limits as they were at the first.
	Buckets []descriptors.Bucket
	Lease   store.Lease
	Cost    int64

	// Class is for reporting, and says how to refuse. Its Name is empty for a request in no class.
	Class TicketClass
	// Caller has the claims and the address. They are for reporting, for the owners that depend on the body, and
	// to notice a suspension.
	Caller descriptors.Entries

	// These are what Admit found, for Body to speak for both.
	Quota        Quota
	Result       Result
	IsUsageRoute bool
}

// TicketClass names the classes of a descriptors.Match.
type TicketClass struct {
	Name, Matched, AlsoMatched string
	// Refusal and OnStoreFailure stand in for the class's own once the policy has lost it.
	Refusal        descriptors.RefusalFormat
	OnStoreFailure descriptors.FailureMode
}

// ticketOf is nil when no later step has work.
func ticketOf(d *Decision, lease store.Lease) *Ticket {
	if !d.Passes() || d.Needs == (descriptors.Needs{}) {
		return nil
	}
	return &Ticket{
		Needs: d.Needs, Domain: d.Domain, Buckets: d.Deferred, Lease: lease, Cost: d.Cost,
		Class:  TicketClassOf(&d.Match),
		Caller: d.Policy.Chain.Identity.ClaimsAndAddress(d.Caller.Entries),
		Quota:  d.Quota, Result: d.Result, IsUsageRoute: d.IsUsageRoute,
	}
}

// TicketClassOf is the zero value for a request in no class.
func TicketClassOf(match *descriptors.Match) TicketClass {
	if match.Class == nil {
		return TicketClass{}
	}
	class := TicketClass{
		Name: match.Class.Name, Matched: match.Matched.Name,
		Refusal: match.Class.Refusal, OnStoreFailure: match.Class.OnStoreFailure,
	}
	if match.AlsoMatched != nil {
		class.AlsoMatched = match.AlsoMatched.Name
	}
	return class
}

// Identify is the name by which a ticket's bucket may leave the process. Its owner may not: that can be a credential.
func (l *Limiter) Identify(b *descriptors.Bucket) store.ID {
	stored := b.ForStore()
	return l.options.Store.Identify(&stored)
}

// resume starts a later step, with the ticket's caller and class as today's policy sees them.
func resume(step Step, policy *descriptors.Policy, ticket *Ticket, headers descriptors.Entries) *Decision {
	d := newDecision(step, ticket.Domain, policy)
	if policy == nil {
		return d
	}
	d.Cost = ticket.Cost
	d.Caller = descriptors.UnknownCaller()
	if classes := classEngineOf(policy); classes != nil {
		d.Caller = classes.Identify(slices.Concat(ticket.Caller, headers))
		d.Class = ticket.classIn(classes)
		d.AlsoMatched = classes.Classes[ticket.Class.AlsoMatched]
	}
	d.Reason = reasonOf(&d.Plan)
	return d
}

// classIn makes up a stand-in for a class that was renamed or removed.
func (t *Ticket) classIn(classes *descriptors.ClassEngine) *descriptors.Class {
	class := classes.Classes[t.Class.Name]
	if class != nil || t.Class.Name == "" {
		return class
	}
	class = descriptors.NewClass(t.Domain, t.Class.Name)
	class.Refusal = t.Class.Refusal
	class.OnStoreFailure = t.Class.OnStoreFailure
	class.Tools = classes.HighestPrices()
	return class
}
