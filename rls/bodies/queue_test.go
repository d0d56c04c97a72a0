package bodies

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"

	"envoy-rls/test/testbed"
)

func mustJoin(t *testing.T, q *queue, lane string, bytes int) *Turn {
	t.Helper()
	joined, err := q.join(lane, claim{places: 1, bytes: bytes})
	if err != nil {
		t.Fatalf("%d bytes in lane %q: %v", bytes, lane, err)
	}
	return joined
}

// lineUp starts a call in each of the lanes, in order. A call sends its turn once it has a place.
func lineUp(t *testing.T, q *queue, lanes ...string) <-chan *Turn {
	placed := make(chan *Turn, len(lanes))
	for _, lane := range lanes {
		waiting := mustJoin(t, q, lane, 0)
		go func() {
			if err := waiting.TakePlace(t.Context()); err == nil {
				placed <- waiting
			}
		}()
		synctest.Wait()
	}
	return placed
}

func TestLanesTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQueue(queueLimits{places: 1, lanePlaces: 1})
		placed := lineUp(t, q, "a", "a", "a", "b", "b", "c")
		var order []string
		for range cap(placed) {
			next := <-placed
			order = append(order, next.laneName)
			next.Leave()
			synctest.Wait()
		}
		want := []string{"a", "b", "c", "a", "b", "a"}
		if !slices.Equal(order, want) {
			t.Errorf("the order is %v, want %v", order, want)
		}
		testbed.Equal(t, "lanes left", len(q.lanes), 0)
	})
}

func TestOnlyCallsWithoutALaneMayHoldEveryPlace(t *testing.T) {
	for _, c := range []struct {
		lane   string
		places int
	}{
		{lane: "a", places: 2},
		{lane: noLane, places: 3},
	} {
		synctest.Test(t, func(t *testing.T) {
			q := newQueue(queueLimits{places: 3, lanePlaces: 2})
			placed := lineUp(t, q, c.lane, c.lane, c.lane, c.lane)
			testbed.Equal(t, "places held", len(placed), c.places)
		})
	}
}

func TestACallThatGivesUpHoldsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQueue(queueLimits{places: 1, lanePlaces: 1})
		first := <-lineUp(t, q, "a")
		ctx, cancel := context.WithCancel(t.Context())
		impatient := mustJoin(t, q, "b", 0)
		go func() {
			defer impatient.Leave()
			testbed.Equal(t, "error", impatient.TakePlace(ctx), context.Canceled)
		}()
		synctest.Wait()
		next := lineUp(t, q, "b")
		cancel()
		synctest.Wait()
		first.Leave()
		synctest.Wait()
		testbed.Equal(t, "places held", len(next), 1)
	})
}

func TestTheBacklogIsBoundedForALaneAndForAll(t *testing.T) {
	q := newQueue(queueLimits{backlog: 30, laneBacklog: 20})
	refused := func(lane string) bool {
		_, err := q.join(lane, claim{places: 1, bytes: 1})
		return errors.Is(err, errBacklog)
	}
	first := mustJoin(t, q, "a", 20)
	testbed.Equal(t, "refused by a full lane", refused("a"), true)
	mustJoin(t, q, "b", 10)
	testbed.Equal(t, "refused by a full queue", refused("c"), true)
	first.Leave()
	mustJoin(t, q, "a", 20)
}
