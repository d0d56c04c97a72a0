package limiter

import (
	"context"
	"maps"
	"slices"
	"time"

	"envoy-rls/descriptors"
	"envoy-rls/internal/body"
)

// DecideBody decides the limits that waited for the body, by the ticket of the limit stage.
func (l *Limiter) DecideBody(ctx context.Context, encodedTicket string, content *body.Request) *Decision {
	t := decodeTicket(encodedTicket)
	if t == nil {
		return l.Refuse("", BadCall)
	}
	return l.DecideBodyInProcess(ctx, t, content)
}

// DecideBodyInProcess is DecideBody for a ticket that never left the process.
func (l *Limiter) DecideBodyInProcess(ctx context.Context, t *Ticket, content *body.Request) *Decision {
	return l.decideBody(ctx, t, content.Headers, func(d *Decision) { d.read(content) })
}

// DecideKnownBody is for a body that was read before, as in an access log. It prices the tools anew.
func (l *Limiter) DecideKnownBody(ctx context.Context, t *Ticket, known *descriptors.Body) *Decision {
	return l.decideBody(ctx, t, nil, func(d *Decision) { d.Body = repriced(known, &d.Plan) })
}

// repriced leaves known as it is, since other policies may be tried on it.
func repriced(known *descriptors.Body, plan *descriptors.Plan) *descriptors.Body {
	if len(known.ToolCalls) == 0 {
		return known
	}
	pricing, costs := pricingOf(plan), map[string]int64{}
	maps.Copy(costs, known.Costs)
	costs[descriptors.MethodToolCall] = 0
	for tool, calls := range known.ToolCalls {
		costs[descriptors.MethodToolCall] += calls * pricing.Price(tool)
	}
	return &descriptors.Body{Costs: costs, Software: known.Software, RedirectHosts: known.RedirectHosts}
}

func (l *Limiter) decideBody(
	ctx context.Context, t *Ticket, headers map[string]string, read func(*Decision),
) *Decision {
	policy, deadline := l.Policies().Domain(t.domain), deadlineOf(ctx)
	r := t.request(descriptors.StageBody, policy.BodyEntries(headers))
	d := plan(policy, r)
	if len(d.Plan.BodyLimits) > 0 {
		if read(d); d.BodyError == nil {
			r.Body = d.Body
			policy.Plan(r, &d.Plan)
			l.enforce(ctx, d, deadline)
		} else if slices.ContainsFunc(d.Plan.BodyLimits, func(limit *descriptors.Limit) bool { return !limit.Shadow }) {
			d.Reason = BadBody
		}
	}
	l.joinLimitStage(d, t)
	if d.Plan.Usage = t.usage && policy != nil && d.Reason.Passes(); d.Plan.Usage {
		d.Usage = l.usage(ctx, t, deadline)
	}
	return l.observe(d)
}

func (d *Decision) read(content *body.Request) {
	d.Body = &descriptors.Body{}
	if slices.ContainsFunc(d.Plan.BodyLimits, (*descriptors.Limit).ReadsRegistration) {
		var client body.Registration
		client, d.BodyError = body.ReadRegistration(content)
		d.Body.Software, d.Body.RedirectHosts = client.Software, client.RedirectHosts
	}
	if pricing := pricingOf(&d.Plan); len(pricing.Methods) > 0 && d.BodyError == nil {
		if d.RPC, d.BodyError = body.ReadRPC(content, pricing); d.BodyError == nil {
			d.Body.Costs, d.Body.ToolCalls = d.RPC.Costs, d.RPC.ToolCalls
		}
	}
}

func pricingOf(plan *descriptors.Plan) body.Pricing {
	pricing := body.Pricing{Tools: plan.Class.Tools}
	if also := plan.Deciding(plan.AlsoMatched); also != nil && len(pricing.Tools) == 0 {
		pricing.Tools = also.Tools
	}
	for _, limit := range plan.BodyLimits {
		if limit.Counts != "" && !slices.Contains(pricing.Methods, limit.Counts) {
			pricing.Methods = append(pricing.Methods, limit.Counts)
		}
	}
	return pricing
}

// joinLimitStage makes the decision speak for both stages, since only this one writes headers.
func (l *Limiter) joinLimitStage(d *Decision, t *Ticket) {
	if d.Now.IsZero() {
		d.Now = l.now()
	}
	d.earlier = t.result
	switch first := t.quota; {
	case first.Name == "":
	case d.Refusing == None && first.tighter(d.Quota):
		d.Quota = first
	case d.Reason == OverLimit && first.Remaining < t.cost && first.ResetAt.After(d.Quota.ResetAt):
		// This request has paid the first stage, and its repeat must find room there too.
		d.Quota = first
		d.retryAfter(first.ResetAt.Sub(d.Now))
	}
}

// usage is nil when the store cannot say.
func (l *Limiter) usage(ctx context.Context, t *Ticket, deadline time.Time) []Quota {
	d := l.inspect(ctx, t.request(descriptors.StageInspect, nil), deadline)
	if d.StoreError != nil {
		return nil
	}
	quotas := []Quota{}
	for i, use := range d.Plan.Uses {
		if d.Plan.Caller.Standing == descriptors.Ordinary && !use.Limit.Shadow && !use.Limit.Amount(d.Plan.Caller.Tier).Unlimited {
			quotas = append(quotas, d.QuotaOf(i))
		}
	}
	return quotas
}
