package ticket_test

import (
	"net/http"
	"testing"
	"time"

	"envoy-rls/descriptors"
	"envoy-rls/internal/limiter"
	"envoy-rls/rls/ticket"
	"envoy-rls/store"
	"envoy-rls/store/redis"
	"envoy-rls/store/redis/resp"
	"envoy-rls/test/policytest"
	"envoy-rls/test/testbed"
)

// In a rolling upgrade a replica gets tickets that another version wrote. These tests take each pinned ticket to its
// end on a real Redis, since a ticket names its buckets by that store's hash.

// pinnedStore has the key secret under which the tickets were written.
func pinnedStore(t *testing.T) store.Store {
	server := testbed.StartRedis(t, testbed.RedisOptions{})
	options := redis.Options{Secret: pinnedSecret}
	counts, err := resp.Open(resp.Options{Options: options, URL: server.URL(), Timeout: 5 * time.Second})
	testbed.NoError(t, err)
	t.Cleanup(func() { _ = counts.Close() })
	return counts
}

// upgrade is two replicas that share a store.
type upgrade struct {
	tickets pinnedTickets
	counts  store.Store
	// writer has the policy under which the tickets were written, and reader takes their later steps.
	writer, reader *limiter.Limiter
}

func TestTheTicketsOfEveryVersionEndInTheirBuckets(t *testing.T) {
	const noClassInCommon = policytest.Preamble + `
classes: { other: { routes: /*, tools: { search: 5 }, limits: { per: ip, counts: tools/call, limit: 9 } } }`
	for _, c := range []struct {
		name          string
		tickets       pinnedTickets
		readersPolicy string
	}{
		{name: "envelope alone", tickets: envelopeTickets, readersPolicy: pinnedPolicy},
		{name: "message", tickets: messageTickets, readersPolicy: pinnedPolicy},
		// The envelope finds no bucket under this policy, so only the message can.
		{name: "message under another policy", tickets: messageTickets, readersPolicy: noClassInCommon},
	} {
		t.Run(c.name, func(t *testing.T) {
			counts := pinnedStore(t)
			u := upgrade{
				tickets: c.tickets,
				counts:  counts,
				writer:  limiter.New(policytest.Set(t, pinnedPolicy), limiter.Options{Store: counts}),
				reader:  limiter.New(policytest.Set(t, c.readersPolicy), limiter.Options{Store: counts}),
			}
			u.releasesTheSlot(t)
			u.chargesTheResponseAndReportsIt(t)
			u.countsTheBody(t)
			u.chargesTheRejectedCredential(t)
		})
	}
}

func (u *upgrade) releasesTheSlot(t *testing.T) {
	const entries = "sub=alice path=/slots"
	// Admit would make up a lease, so the ticket's slot is taken in the store.
	plan, err := u.writer.Inspect(t.Context(), policytest.Request(entries))
	testbed.NoError(t, err)
	slot := plan.Buckets[0].ForStore()
	slot.Mode = store.Take
	slot.Cost = 1
	_, err = u.counts.Decide(t.Context(), store.Op{Buckets: []store.Bucket{slot}, Lease: u.tickets.lease})
	testbed.NoError(t, err)
	admit(t, u.writer, entries)
	policytest.ExpectUsed(t, u.writer, entries, policytest.Used{"sub_in_flight": 2})

	u.reader.Settle(t.Context(), decode(t, u.reader, u.tickets.slot), descriptors.Outcome{})
	policytest.ExpectUsed(t, u.writer, entries, policytest.Used{"sub_in_flight": 1})
}

func (u *upgrade) chargesTheResponseAndReportsIt(t *testing.T) {
	u.reader.Settle(t.Context(), decode(t, u.reader, u.tickets.charge), costingThirty(http.StatusUnauthorized))
	policytest.ExpectUsed(t, u.writer, "sub=alice path=/charges", policytest.Used{"tokens": 30, "failures": 1})
	expectRemaining(t, u.reader, decode(t, u.reader, u.tickets.usage), map[string]int64{"tokens": 970, "failures": 9})
}

func (u *upgrade) countsTheBody(t *testing.T) {
	admitted := decode(t, u.reader, u.tickets.body)
	testbed.Equal(t, "Admit's limit", admitted.Quota.Name, "requests")
	testbed.Equal(t, "its size", admitted.Quota.Limit, 100)
	testbed.Equal(t, "what it had left", admitted.Quota.Remaining, 99)

	d := u.reader.Body(t.Context(), admitted, oneSearch())
	testbed.Equal(t, "result", d.Result, limiter.ResultAllowed)
	testbed.Equal(t, "class", d.ClassName(), "tools")
	policytest.ExpectUsed(t, u.writer, "sub=alice path=/tools", policytest.Used{"requests": 0, "calls": 5})
}

func (u *upgrade) chargesTheRejectedCredential(t *testing.T) {
	guarded, err := ticket.DecodeGuard(u.tickets.guard, u.reader)
	testbed.NoError(t, err)
	u.reader.Settle(t.Context(), guarded, descriptors.Outcome{CredentialRejected: true})
	policytest.ExpectUsed(t, u.writer, "remote_address=192.0.2.1 path=/tools", policytest.Used{"ip_1h": 1})
}
