package remote

import (
	"cmp"
	"context"
	"sync"
	"time"

	"envoy-rls/store"
)

// health joins the state of each lane into one verdict, and tells the monitor when that changes.
//
// Any failure makes a lane unhealthy, and only a probe makes it healthy again. A probe writes, and a refusal
// does not, so refusals alone would succeed on a server that has become a replica or is out of memory.
type health struct {
	monitor store.Monitor
	// alarms wake each lane's prober.
	alarms []chan struct{}

	mu      sync.Mutex
	faults  []error
	known   bool
	healthy bool
}

func newHealth(monitor store.Monitor, lanes int) *health {
	h := &health{monitor: monitor, faults: make([]error, lanes)}
	for range lanes {
		h.alarms = append(h.alarms, make(chan struct{}, 1))
	}
	return h
}

func (h *health) report(lane int, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err != nil && h.faults[lane] == nil {
		// Other lanes may lead to the same server, and should learn of it before their requests do.
		for _, alarm := range h.alarms {
			select {
			case alarm <- struct{}{}:
			default:
			}
		}
	}
	h.faults[lane] = err
	fault := cmp.Or(h.faults...)
	if healthy := fault == nil; h.monitor != nil && (!h.known || healthy != h.healthy) {
		h.known, h.healthy = true, healthy
		h.monitor.Health(fault)
	}
}

const retryEvery = 250 * time.Millisecond

var probeRule = store.Rule{Name: "probe", Algorithm: store.Fixed, Window: time.Second}

// watch probes after a failure until the server answers. For a monitor, it also probes at the start and when idle.
func (l *lane) watch(ctx context.Context, idle time.Duration) {
	monitored := l.store.options.Monitor != nil
	for due := monitored; ; {
		if due && !l.probeUntilAnswered(ctx) {
			return
		}
		rounds := l.rounds.Load()
		select {
		case <-ctx.Done():
			return
		case <-l.store.health.alarms[l.tag]:
			due = true
		case <-time.After(idle):
			due = monitored && l.rounds.Load() == rounds
		}
	}
}

func (l *lane) probeUntilAnswered(ctx context.Context) bool {
	op := store.Op{Buckets: []store.Bucket{{Rule: &probeRule, Cost: 1, Mode: store.Record}}}
	for {
		pause := time.After(retryEvery)
		_, err := l.send(&job{op: op, digests: []digest{{uint64(l.tag)}}, done: make(chan struct{}, 1)})
		if err == nil {
			l.store.health.report(l.tag, nil)
			return true
		}
		select {
		case <-ctx.Done():
			return false
		case <-pause:
		}
	}
}
