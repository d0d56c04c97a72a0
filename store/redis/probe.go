package redis

import (
	"context"
	"time"

	"envoy-rls/store"
	"envoy-rls/store/redis/script"
)

const (
	// probePause is the least time between two probes. So it is how soon a shard is used again once it answers.
	probePause = 150 * time.Millisecond
	// probeWait allows for a new connection, which takes several round trips.
	probeWait = 2 * time.Second
)

var probeSpec = store.Spec{Name: "probe", Algorithm: store.Fixed, Window: time.Second}

// startProbes probes while anything is wrong, and otherwise now and then for the observer.
// It does not wait for one probe before the next, since a call into a broken network may hang for long.
func (sh *shard) startProbes() {
	closed := sh.store.lifetime.Done()
	isObserved := sh.store.observer != noObserver{}
	if isObserved {
		sh.needsProbe.raise()
	}
	for {
		var routine <-chan time.Time
		if isObserved {
			routine = time.After(sh.store.server.ProbeEvery)
		}
		select {
		case <-closed:
			return
		case <-routine:
		case <-sh.needsProbe:
		}
		sh.store.background.Go(sh.probe)
		select {
		case <-closed:
			return
		case <-time.After(probePause):
		}
		sh.probeAgainIfFaulty()
	}
}

func (sh *shard) probeAgainIfFaulty() {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	if sh.fault != nil {
		sh.needsProbe.raise()
	}
}

// probe charges a bucket of its own, past the queue. If that works, the shard is healthy.
func (sh *shard) probe() {
	s := sh.store
	sh.mu.Lock()
	wait := max(probeWait, sh.timeoutLocked())
	sh.mu.Unlock()
	ctx, cancel := context.WithTimeout(s.lifetime, wait)
	defer cancel()

	write := new(operation)
	write.Buckets = []store.Bucket{sh.probeBucket(store.Record)}
	b := batch{operations: []*operation{write}, sentAt: time.Now()}
	reply, err := s.call(ctx, &b, script.NewCodec(s.keys, sh.tag))
	took := time.Since(b.sentAt)
	s.observer.RoundTrip(len(b.operations), took, err)
	if err != nil {
		sh.noteFailure(err, b.sentAt)
		return
	}
	s.clock.learn(reply.Now)
	sh.noteReply(took)
	sh.setFault(nil)
}

// probeBucket has an ID that puts it on this shard.
func (sh *shard) probeBucket(mode store.Mode) store.Bucket {
	return store.Bucket{Spec: &probeSpec, ID: store.ID{uint64(sh.tag), 0}, Cost: 1, Mode: mode}
}

// tryOtherShards gives each a call of its own, since they may be on the server that has just gone silent.
// They then time out together, and not one after another under the requests that need them.
func (sh *shard) tryOtherShards() {
	for _, other := range sh.store.shards {
		if other == sh {
			continue
		}
		look := newOperation(store.Op{Deadline: time.Now().Add(defaultWait)}, sh.store.clock.now())
		look.Buckets = append(look.Buckets, other.probeBucket(store.Peek))
		other.submit(look)
	}
}
