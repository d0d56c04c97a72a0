package extauthz

import (
	"context"
	"errors"
	"net/netip"
	"testing"
	"testing/synctest"

	"envoy-rls/descriptors"
	"envoy-rls/test/testbed"
)

func mustJoin(t *testing.T, q *bodyQueue, lane string, bytes int) *turn {
	t.Helper()
	joined, err := q.join(lane, bytes)
	if err != nil {
		t.Fatalf("%d bytes in lane %q: %v", bytes, lane, err)
	}
	return joined
}

// lineUp starts a call in each of the lanes, in order. A call sends its turn once it has a place.
func lineUp(t *testing.T, q *bodyQueue, lanes ...string) <-chan *turn {
	placed := make(chan *turn, len(lanes))
	for _, lane := range lanes {
		waiting := mustJoin(t, q, lane, 0)
		go func() {
			if waiting.takePlace(t.Context()) == nil {
				placed <- waiting
			}
		}()
		synctest.Wait()
	}
	return placed
}

func TestLanesTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newBodyQueue(queueLimits{places: 1, lanePlaces: 1})
		placed := lineUp(t, q, "a", "a", "a", "b", "b", "c")
		order := ""
		for range cap(placed) {
			next := <-placed
			order += next.laneName
			next.leave()
			synctest.Wait()
		}
		testbed.Equal(t, "order", order, "abcaba")
		testbed.Equal(t, "lanes left", len(q.lanes), 0)
	})
}

func TestOnlyCallsWithoutALaneMayHoldEveryPlace(t *testing.T) {
	for lane, want := range map[string]int{"a": 2, noLane: 3} {
		synctest.Test(t, func(t *testing.T) {
			q := newBodyQueue(queueLimits{places: 3, lanePlaces: 2})
			testbed.Equal(t, "places held", len(lineUp(t, q, lane, lane, lane, lane)), want)
		})
	}
}

func TestACallThatGivesUpHoldsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newBodyQueue(queueLimits{places: 1, lanePlaces: 1})
		first := <-lineUp(t, q, "a")
		ctx, cancel := context.WithCancel(t.Context())
		impatient := mustJoin(t, q, "b", 0)
		go func() {
			defer impatient.leave()
			testbed.Equal(t, "error", impatient.takePlace(ctx), context.Canceled)
		}()
		synctest.Wait()
		next := lineUp(t, q, "b")
		cancel()
		synctest.Wait()
		first.leave()
		synctest.Wait()
		testbed.Equal(t, "places held", len(next), 1)
	})
}

func TestTheBacklogIsBoundedForALaneAndForAll(t *testing.T) {
	q := newBodyQueue(queueLimits{backlog: 30, laneBacklog: 20})
	refused := func(lane string) bool {
		_, err := q.join(lane, 1)
		return errors.Is(err, errBacklog)
	}
	first := mustJoin(t, q, "a", 20)
	testbed.Equal(t, "refused by a full lane", refused("a"), true)
	mustJoin(t, q, "b", 10)
	testbed.Equal(t, "refused by a full queue", refused("c"), true)
	first.leave()
	mustJoin(t, q, "a", 20)
}

func TestACallerCannotChangeLanes(t *testing.T) {
	user := func(name, token, address string) string {
		entries := descriptors.Entries{
			{Key: descriptors.EntrySubject, Value: name}, {Key: descriptors.EntryTokenID, Value: token},
		}
		return LaneOf(&descriptors.Caller{Verified: true, Entries: entries, Address: netip.MustParseAddr(address)})
	}
	visitor := func(address string) string {
		return LaneOf(&descriptors.Caller{Address: netip.MustParseAddr(address)})
	}
	alice := user("alice", "one", "192.0.2.1")
	testbed.Equal(t, "with another token and address", user("alice", "two", "192.0.2.2"), alice)
	testbed.Equal(t, "another user shares the lane", user("bob", "one", "192.0.2.1") == alice, false)
	testbed.Equal(t, "within an IPv6 network", visitor("2001:db8::1"), visitor("2001:db8::2"))
	testbed.Equal(t, "another address shares the lane", visitor("192.0.2.1") == visitor("192.0.2.2"), false)
}
