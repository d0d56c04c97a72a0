package limiter

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"envoy-rls/store"
)

const (
	// renewalsInLease lets a slot outlast one renewal that fails, and another that is late.
	renewalsInLease = 3
	// shortestRenewalPause keeps a tiny lease from flooding the store.
	shortestRenewalPause = 20 * time.Millisecond
	// requestsInRenewal bounds how long a release may have to wait for a renewal.
	requestsInRenewal = 1024
)

// openRequests are those that this replica follows. All that have the same lease are renewed together,
// so the store gets a few large batches.
type openRequests struct {
	store store.Store

	mu sync.Mutex
	// byLease has a timer running for each key but 0. The key goes when the timer finds no request.
	byLease map[time.Duration]map[*openRequest]bool
}

func (o *openRequests) add(request *openRequest) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.byLease == nil {
		o.byLease = map[time.Duration]map[*openRequest]bool{}
	}
	lease := request.shortestLease
	if o.byLease[lease] == nil {
		o.byLease[lease] = map[*openRequest]bool{}
		if len(request.slots) > 0 {
			o.scheduleRenewal(lease, time.Now())
		}
	}
	o.byLease[lease][request] = true
}

// remove returns once no renewal of the request is on its way.
func (o *openRequests) remove(request *openRequest) {
	o.mu.Lock()
	delete(o.byLease[request.shortestLease], request)
	o.mu.Unlock()

	request.renewing.Lock()
	defer request.renewing.Unlock()
	request.hasEnded = true
}

func (o *openRequests) all() []*openRequest {
	o.mu.Lock()
	defer o.mu.Unlock()
	var all []*openRequest
	for _, requests := range o.byLease {
		all = slices.AppendSeq(all, maps.Keys(requests))
	}
	return all
}

func (o *openRequests) count() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	count := 0
	for _, requests := range o.byLease {
		count += len(requests)
	}
	return count
}

func (o *openRequests) scheduleRenewal(lease time.Duration, lastAt time.Time) {
	pause := max(lease/renewalsInLease, shortestRenewalPause)
	time.AfterFunc(time.Until(lastAt.Add(pause)), func() { o.renewAll(lease) })
}

func (o *openRequests) renewAll(lease time.Duration) {
	began := time.Now()
	requests := o.withLease(lease)
	if len(requests) == 0 {
		return
	}
	for some := range slices.Chunk(requests, requestsInRenewal) {
		o.renew(some)
	}
	o.scheduleRenewal(lease, began)
}

// withLease forgets a lease that no request has.
func (o *openRequests) withLease(lease time.Duration) []*openRequest {
	o.mu.Lock()
	defer o.mu.Unlock()
	requests := slices.Collect(maps.Keys(o.byLease[lease]))
	if len(requests) == 0 {
		delete(o.byLease, lease)
	}
	return requests
}

func (o *openRequests) renew(requests []*openRequest) {
	var slots []store.Slot
	for _, request := range requests {
		request.renewing.Lock()
		if !request.hasEnded {
			slots = append(slots, request.slots...)
		}
	}
	o.store.Renew(context.Background(), slots)
	for _, request := range requests {
		request.renewing.Unlock()
	}
}
