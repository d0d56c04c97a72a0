package limiter

import (
	"context"

	"envoy-rls/descriptors"
	"envoy-rls/store"
)

// handOn writes the ticket for the stages that follow the limit stage.
func (l *Limiter) handOn(ctx context.Context, d *Decision) {
	passes := d.Reason.Passes()
	d.Next = NextStages{
		Body: passes && (d.Plan.Usage || len(d.Plan.BodyLimits) > 0),
		// A store that gave no answer may have taken the slot all the same.
		Release: d.lease != 0 && (passes || d.StoreError != nil),
		Charge:  passes && d.Plan.ChargesLater,
	}
	if d.Next == (NextStages{}) {
		return
	}
	t := ticketOf(d)
	d.Ticket = t.encode()
	if d.Next.Release && ctx.Err() != nil {
		// Envoy has stopped waiting, so it will never see the ticket.
		l.settleTicket(ctx, d.Policy, descriptors.StageRelease, t, nil)
	}
}

var ticketEntries = map[descriptors.Stage]string{
	descriptors.StageRelease:  descriptors.KeyLease,
	descriptors.StageRejected: descriptors.KeyGuarded,
	descriptors.StageCharge:   descriptors.KeyCharge,
}

// settle handles the call at a stream's end, which has a descriptor for each thing to do. Envoy drops the answer.
func (l *Limiter) settle(ctx context.Context, policy *descriptors.Policy, r *descriptors.Request) *Decision {
	answer := newDecision(policy, r.Domain, descriptors.StageRelease)
	for _, descriptor := range r.Descriptors {
		stage := descriptors.Stage(descriptor.Entries.Get(descriptors.EntryStage))
		if entry, known := ticketEntries[stage]; known {
			if t, ok := decodeTicket(descriptor.Entries.Get(entry)); ok {
				l.settleTicket(ctx, policy, stage, t, descriptor.Entries)
			}
		}
	}
	return answer
}

func (l *Limiter) settleTicket(ctx context.Context, policy *descriptors.Policy, stage descriptors.Stage, t ticket, outcome descriptors.Entries) {
	d := plan(policy, t.request(stage, outcome))
	d.lease, d.AuthFailed = t.lease, stage == descriptors.StageRejected
	l.enforce(ctx, d)
	if stage == descriptors.StageRelease {
		// The slot is here if the shared store was down when it was taken.
		_, _ = l.local.Decide(ctx, store.Op{Buckets: d.Plan.Buckets, Lease: t.lease})
	}
	l.observe(d)
}
