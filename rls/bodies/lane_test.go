package bodies

import (
	"net/netip"
	"testing"

	"envoy-rls/descriptors"
	"envoy-rls/test/testbed"
)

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
