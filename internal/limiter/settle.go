package limiter

import (
	"context"
	"time"

	"envoy-rls/descriptors"
	"envoy-rls/store"
)

// handOn writes the ticket for the stages that follow the limit stage.
func (l *Limiter) handOn(ctx context.Context, d *Decision) {
	passes := d.Reason.Passes()
	d.Next = NextStages{
		Body:    passes && (d.Plan.Usage || len(d.Plan.BodyLimits) > 0),
		Release: passes && d.lease != 0,
		Charge:  passes && d.Plan.ChargesLater,
	}
	if d.Next == (NextStages{}) {
		return
	}
	d.Handover = ticketOf(d)
	if d.Next.Release && ctx.Err() != nil {
		// Envoy has stopped waiting, so it will never see the ticket.
		l.Settle(context.WithoutCancel(ctx), d.Handover, descriptors.StageRelease, nil)
	}
}

var ticketEntries = map[descriptors.Stage]string{
	descriptors.StageRelease:  descriptors.KeyLease,
	descriptors.StageRejected: descriptors.KeyGuarded,
	descriptors.StageCharge:   descriptors.KeyCharge,
}

// settleCall handles the call at a stream's end, which has a descriptor for each thing to do. Envoy drops the answer.
func (l *Limiter) settleCall(
	ctx context.Context, policy *descriptors.Policy, r *descriptors.Request, deadline time.Time,
) *Decision {
	answer := newDecision(policy, r.Domain, descriptors.StageRelease)
	for _, descriptor := range r.Descriptors {
		stage := descriptors.Stage(descriptor.Entries.Get(descriptors.EntryStage))
		if entry, known := ticketEntries[stage]; known {
			if t := decodeTicket(descriptor.Entries.Get(entry)); t != nil {
				l.settle(ctx, policy, t.request(stage, descriptor.Entries), t.lease, deadline)
			}
		}
	}
	return answer
}

// Settle releases a ticket's slots, or makes its charges from the entries that describe the response.
func (l *Limiter) Settle(ctx context.Context, t *Ticket, stage descriptors.Stage, outcome descriptors.Entries) {
	l.settle(ctx, l.Policies().Domain(t.domain), t.request(stage, outcome), t.lease, deadlineOf(ctx))
}

func (l *Limiter) settle(
	ctx context.Context, policy *descriptors.Policy, r *descriptors.Request, lease store.Lease, deadline time.Time,
) {
	d := plan(policy, r)
	d.lease, d.AuthFailed = lease, r.Stage == descriptors.StageRejected
	l.enforce(ctx, d, deadline)
	l.observe(d)
}
