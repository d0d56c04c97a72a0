package remote

import (
	"cmp"
	"context"
	"sync"
	"time"

	"envoy-rls/store"
)

// health joins the last outcome of each lane into one verdict, and tells the monitor when that changes.
type health struct {
	monitor store.Monitor

	mu      sync.Mutex
	lanes   []error
	known   bool
	healthy bool
}

func (h *health) report(lane int, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lanes[lane] = err
	fault := cmp.Or(h.lanes...)
	if healthy := fault == nil; !h.known || healthy != h.healthy {
		h.known, h.healthy = true, healthy
		h.monitor.Health(fault)
	}
}

var probeRule = store.Rule{Name: "probe", Algorithm: store.Fixed, Window: time.Second}

// probe keeps the verdict current while no request does. It writes, since a read succeeds on a server that
// has become a replica or is out of memory.
func (l *lane) probe(ctx context.Context, every time.Duration) {
	op := store.Op{Buckets: []store.Bucket{{Rule: &probeRule, Cost: 1, Mode: store.Record}}}
	for seen := int64(0); ; {
		pause := every
		if l.rounds.Load() == seen {
			if _, err := l.do(&job{op: op, digests: []digest{{uint64(l.tag)}}, done: make(chan struct{}, 1)}); err != nil {
				pause = min(every, time.Second)
			}
		}
		seen = l.rounds.Load()
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}
