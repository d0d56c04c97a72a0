package extproc

import (
	"testing"

	"envoy-rls/test/testbed"
)

func TestTheAddressBehindTrustedProxies(t *testing.T) {
	const (
		forged   = "203.0.113.66"
		client   = "192.0.2.1"
		balancer = "10.0.0.1"
	)
	gateway := addresses{peer: balancer, source: balancer + ":40000"}
	sidecar := addresses{peer: balancer, source: client + ":0"}
	for _, c := range []struct {
		name         string
		seen         addresses
		trustedHops  int
		forwardedFor string
		want         string
	}{
		{
			name: "a gateway has added its peer", seen: gateway, trustedHops: 1,
			forwardedFor: forged + ", " + client + "," + balancer, want: client,
		},
		{
			name: "a gateway that adds nothing", seen: gateway, trustedHops: 1,
			forwardedFor: forged + ", " + client, want: client,
		},
		{
			name: "a sidecar", seen: sidecar, trustedHops: 1,
			forwardedFor: forged + ", " + client, want: client,
		},
		{
			name: "two proxies", seen: gateway, trustedHops: 2,
			forwardedFor: forged + ", " + client + ", 10.0.0.2," + balancer, want: client,
		},
		{
			name: "a list that is too short", seen: gateway, trustedHops: 2,
			forwardedFor: forged + "," + balancer, want: balancer,
		},
		{
			name: "no address in its place", seen: gateway, trustedHops: 1,
			forwardedFor: forged + ", nonsense," + balancer, want: balancer,
		},
		{
			name: "a gateway behind a proxy on its own host", seen: addresses{peer: "127.0.0.1", source: "127.0.0.1:9"},
			trustedHops: 1, forwardedFor: forged + ", " + client + ",10.0.0.9", want: client,
		},
		{
			name: "a sidecar behind a proxy on its own host", seen: addresses{peer: "127.0.0.1", source: client + ":0"},
			trustedHops: 1, forwardedFor: forged + ", " + client, want: client,
		},
		{
			name: "the PROXY protocol", seen: addresses{peer: balancer, source: client + ":40000"},
			forwardedFor: forged + "," + client, want: client,
		},
		{
			name: "a sidecar that trusts no proxy", seen: addresses{peer: client, source: forged + ":0"},
			forwardedFor: forged, want: client,
		},
	} {
		testbed.Equal(t, c.name, c.seen.behind(c.trustedHops, c.forwardedFor), c.want)
	}
}
