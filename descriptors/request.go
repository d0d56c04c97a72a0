package descriptors

import "time"

// Request is what a gateway asks.
type Request struct {
	Domain      string
	Descriptors []Descriptor
	// Cost, unless 0, is for the descriptors that state none.
	Cost  int64
	Stage Stage
	// Body is what the body stage found. Until it is set, that stage plans no buckets.
	Body *Body
	// Handover is what an earlier stage of the same request left for this one.
	Handover *Handover
}

// Descriptor is one list of entries, with its cost.
type Descriptor struct {
	Entries Entries
	// Cost counts only when CostStated.
	Cost       int64
	CostStated bool
	// Refund gives the cost back.
	Refund bool
	// Override replaces the limit of a rule in envoyproxy/ratelimit's format, unless its Window is 0.
	Override Override
}

// Override is a limit that the gateway sets.
type Override struct {
	Limit  int64
	Window time.Duration
}

// Body is what a request's body holds, as far as limits care.
type Body struct {
	// Costs has each JSON-RPC method that was looked for, even at 0.
	Costs map[string]int64 `json:"costs,omitempty"`
	// ToolCalls is by tool, so that a log can be priced again.
	ToolCalls     map[string]int64 `json:"tool_calls,omitempty"`
	Software      string           `json:"software,omitempty"`
	RedirectHosts []string         `json:"redirect_hosts,omitempty"`
}

// CostOf is the descriptor's cost, else the request's, else 1.
func (r *Request) CostOf(d *Descriptor) int64 {
	if d.CostStated {
		return d.Cost
	}
	return max(r.Cost, 1)
}

// Merged reads all descriptors as one, as a class domain does. The first stated cost counts.
func (r *Request) Merged() Descriptor {
	if len(r.Descriptors) == 1 {
		return r.Descriptors[0]
	}
	var merged Descriptor
	for _, d := range r.Descriptors {
		merged.Entries = append(merged.Entries, d.Entries...)
		merged.Refund = merged.Refund || d.Refund
		if !merged.CostStated {
			merged.Cost, merged.CostStated = d.Cost, d.CostStated
		}
	}
	return merged
}
