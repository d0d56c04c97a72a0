package limiter

import (
	"errors"
	"net/http"
	"sync"
	"time"

	"envoy-rls/descriptors"
	"envoy-rls/internal/body"
	"envoy-rls/store"
)

// Reason says why a request passes or is refused.
type Reason string

// The reasons to pass.
const (
	Allowed       Reason = "allowed"
	Exempt        Reason = "exempt"
	Unmatched     Reason = "unmatched"
	UnknownDomain Reason = "unknown_domain"
	FailedOpen    Reason = "failed_open"
)

// The reasons to refuse.
const (
	OverLimit        Reason = "over_limit"
	TooManyInFlight  Reason = "too_many_in_flight"
	StoreUnavailable Reason = "store_unavailable"
	Suspended        Reason = "suspended"
	// Blocked is a limit of 0.
	Blocked Reason = "blocked"
	// TooCostly is a cost above the limit.
	TooCostly Reason = "cost_above_limit"
	// Ambiguous is explained at descriptors.Plan.
	Ambiguous Reason = "ambiguous_credentials"
	// BadBody has its cause in Decision.BodyError.
	BadBody Reason = "unreadable_body"
	// BadCall is a call that is malformed, or past the stated limits of size.
	BadCall Reason = "request_too_large"
	// TooManyBodies is a body that has no room to wait for its turn.
	TooManyBodies Reason = "too_many_bodies"
)

// Passes reports whether the request may go on.
func (r Reason) Passes() bool {
	return r == Allowed || r == Exempt || r == Unmatched || r == UnknownDomain || r == FailedOpen
}

// Decision is the answer to one stage of one request.
type Decision struct {
	Stage  descriptors.Stage
	Domain string
	// Policy is nil for an unknown domain.
	Policy *descriptors.Policy
	Plan   descriptors.Plan
	Reason Reason

	// States goes with Plan.Buckets. It is nil when no store answered.
	States []store.State
	Now    time.Time
	// Refusing and ShadowRefusing index the bucket with the longest wait, or are None.
	Refusing, ShadowRefusing int
	Quota                    Quota
	// RetryAfter is whole seconds, and 0 when the request passes or waiting cannot help.
	RetryAfter time.Duration

	// StoreError is why the shared store did not decide. If States is set, this replica did.
	StoreError error
	AuthFailed bool
	// StaleChain means that Envoy's filters were generated from another policy.
	StaleChain bool

	// Handover is for the stages that Next names, and Ticket is the same as text.
	Handover *Ticket
	Ticket   string
	Next     NextStages

	// These are set by the body stage.
	Body      *descriptors.Body
	RPC       *body.RPC
	BodyError error
	Usage     []Quota

	lease store.Lease
	// earlier is the limit stage's result, at the body stage.
	earlier Result
}

// Result sums a request up, for counting.
type Result string

// The results.
const (
	ResultAllowed       Result = "allowed"
	ResultShadowRefused Result = "shadow_refused"
	ResultFailedOpen    Result = "failed_open"
	ResultRefused       Result = "refused"
)

// Results has them all. Tickets hold an index into it.
var Results = []Result{ResultAllowed, ResultShadowRefused, ResultFailedOpen, ResultRefused}

// Result covers the request's earlier stages too.
func (d *Decision) Result() Result {
	switch {
	case !d.Reason.Passes():
		return ResultRefused
	case d.Reason == FailedOpen || d.earlier == ResultFailedOpen:
		return ResultFailedOpen
	case d.ShadowRefusing != None || d.BodyError != nil || d.earlier == ResultShadowRefused:
		return ResultShadowRefused
	default:
		return ResultAllowed
	}
}

var decisions = sync.Pool{New: func() any { return new(Decision) }}

func newDecision(policy *descriptors.Policy, domain string, stage descriptors.Stage) *Decision {
	d := decisions.Get().(*Decision)
	d.Stage, d.Domain, d.Policy, d.Reason, d.Refusing, d.ShadowRefusing = stage, domain, policy, Allowed, None, None
	if policy == nil {
		d.Reason = UnknownDomain
	}
	return d
}

// Recycle lets a later decision use this one's memory, which is still in the processor's cache. It is optional.
func (d *Decision) Recycle() {
	*d = Decision{Plan: descriptors.Plan{Buckets: d.Plan.Buckets[:0], Uses: d.Plan.Uses[:0]}}
	decisions.Put(d)
}

// None is the index of no bucket.
const None = -1

// NextStages says which later stages have work to do.
type NextStages struct {
	Body, Release, Charge, Rejected bool
}

// Quota is what a caller has left of one limit. Its Name is empty when no limit applied.
type Quota struct {
	Name             string
	Limit, Remaining int64
	ResetAt          time.Time
}

// QuotaOf describes one bucket of the plan.
func (d *Decision) QuotaOf(i int) Quota {
	capacity, state := d.Plan.Buckets[i].Capacity(), d.States[i]
	return Quota{
		Name: d.Plan.Uses[i].Limit.Name, Limit: capacity, Remaining: max(0, capacity-state.Used),
		ResetAt: d.Now.Add(max(state.Reset, state.Wait)),
	}
}

// ResetSeconds is the time until a quota's reset, rounded up.
func (d *Decision) ResetSeconds(quota Quota) int64 {
	return max(0, CeilSeconds(quota.ResetAt.Sub(d.Now)))
}

// tighter reports whether q, and not other, is the one to tell the client of.
func (q Quota) tighter(other Quota) bool {
	return other.Name == "" || q.Remaining < other.Remaining || q.Remaining == other.Remaining && q.ResetAt.After(other.ResetAt)
}

// ClassName is empty for a request in no class.
func (d *Decision) ClassName() string {
	if d.Plan.Class == nil {
		return ""
	}
	return d.Plan.Class.Name
}

// Final reports whether this decision is the one that stands for its request, among those of its stages.
func (d *Decision) Final() bool {
	switch d.Stage {
	case descriptors.StageLimit:
		return !d.Next.Body
	case descriptors.StageGuard:
		return !d.Reason.Passes()
	default:
		return d.Stage == descriptors.StageBody
	}
}

// Refusal is the format for a refusal's body.
func (d *Decision) Refusal() descriptors.Refusal {
	switch {
	case d.Policy == nil:
		return descriptors.RefusalProblem
	case d.Policy.HasRules() && (d.Refusing == None || !d.Plan.Uses[d.Refusing].Limit.Origin.Exact):
		return descriptors.RefusalBare
	case d.Plan.Class == nil:
		return d.Policy.Refusal
	default:
		return d.Plan.Class.Refusal
	}
}

// HTTPStatus is the status of a refusal.
func (d *Decision) HTTPStatus() int {
	switch {
	case d.Reason == TooManyBodies:
		return http.StatusServiceUnavailable
	case d.Reason == BadBody && errors.Is(d.BodyError, body.ErrTooLarge):
		return http.StatusRequestEntityTooLarge
	case d.Reason == BadBody, d.Reason == TooCostly && d.RPC != nil && d.RPC.Batch:
		return http.StatusBadRequest
	case d.Refusing != None && d.RPC != nil && d.RPC.ID != nil && len(d.RPC.ToolCalls) > 0 && d.Refusal() == descriptors.RefusalMCP:
		return http.StatusOK
	default:
		return http.StatusTooManyRequests
	}
}

// CeilSeconds rounds a wait up to whole seconds.
func CeilSeconds(d time.Duration) int64 { return int64((d + time.Second - 1) / time.Second) }

func (d *Decision) retryAfter(wait time.Duration) {
	d.RetryAfter = time.Duration(max(1, CeilSeconds(wait))) * time.Second
}
