package ticket

import (
	"encoding/base64"
	"slices"
	"testing"

	"envoy-rls/descriptors"
	"envoy-rls/internal/limiter"
	"envoy-rls/store/memory"
	"envoy-rls/test/policytest"
	"envoy-rls/test/testbed"
)

const twoClassesAndAGuard = `
domain: d
defaults: { window: 1h }
classes:
  users: { routes: ["/users/{id}"], anonymous: visitors, limits: [{ per: sub, limit: 9 }] }
  login: { routes: /login, limits: [{ name: attempts, per: ip, limit: 5 }] }
  visitors:
    guard: true
    limits:
      - { name: visits, per: ip, limit: 5 }
      - { name: slots, per: ip, in_flight: 5 }
`

// withoutMessage writes a ticket as the first release would have.
func withoutMessage(t *limiter.Ticket) string {
	return base64.RawURLEncoding.EncodeToString(wrap(t, nil))
}

func limitNames(t *limiter.Ticket) []string {
	var names []string
	for _, b := range t.Buckets {
		names = append(names, b.Limit.Name)
	}
	return names
}

func TestATicketWithoutAMessageGetsTheBucketsOfItsStep(t *testing.T) {
	l := limiter.New(policytest.Set(t, twoClassesAndAGuard), limiter.Options{Store: memory.New(memory.Options{})})
	request := policytest.Request("path=/users/x%2f..%2f..%2flogin remote_address=192.0.2.1")

	_, guarded := l.Guard(t.Context(), request)
	replanned, err := DecodeGuard(withoutMessage(guarded), l)
	testbed.NoError(t, err)
	if got, want := limitNames(replanned), []string{"visits"}; !slices.Equal(got, want) {
		t.Errorf("Guard's has %v, want %v", got, want)
	}

	_, admitted := l.Admit(t.Context(), request, descriptors.FullCapabilities)
	replanned, err = Decode(withoutMessage(admitted), l)
	testbed.NoError(t, err)
	if got, want := limitNames(replanned), []string{"attempts", "visits", "slots"}; !slices.Equal(got, want) {
		t.Errorf("Admit's has %v, want %v", got, want)
	}
}
