package simulate

import (
	"time"

	"envoy-rls/descriptors"
	"envoy-rls/internal/limiter"
)

// openRequest is admitted, and not yet settled.
type openRequest struct {
	ticket  *limiter.Ticket
	endsAt  time.Time
	outcome descriptors.Outcome
}

// openRequests implements heap.Interface, with the one that ends first on top.
type openRequests []openRequest

func (r openRequests) Len() int           { return len(r) }
func (r openRequests) Less(i, j int) bool { return r[i].endsAt.Before(r[j].endsAt) }
func (r openRequests) Swap(i, j int)      { r[i], r[j] = r[j], r[i] }
func (r *openRequests) Push(request any)  { *r = append(*r, request.(openRequest)) }

func (r *openRequests) Pop() any {
	last := len(*r) - 1
	request := (*r)[last]
	*r = (*r)[:last]
	return request
}
