package rls

import (
	"crypto/sha256"
	"encoding/binary"
	"strconv"

	"envoy-rls/descriptors"
)

const (
	// laneCount is high enough that two busy callers seldom share a lane, and low enough that a lane names nobody.
	laneCount = 4096
	// ipv6Network is the prefix that one subscriber usually has.
	ipv6Network = 64
)

// laneOf gives a caller the same lane on every replica, whichever of their tokens they use.
func laneOf(caller *descriptors.Caller) string {
	sum := sha256.Sum256([]byte(laneOwner(caller)))
	return strconv.Itoa(int(binary.BigEndian.Uint16(sum[:]) % laneCount))
}

func laneOwner(caller *descriptors.Caller) string {
	for _, entry := range []string{descriptors.EntrySubject, descriptors.EntryClientID, descriptors.EntryOrgID} {
		value := caller.Entries.Get(entry)
		if caller.Verified && value != "" {
			return value
		}
	}
	if caller.Address.Is6() {
		network, _ := caller.Address.Prefix(ipv6Network) // Every IPv6 address has that many bits.
		return network.String()
	}
	return caller.Address.String()
}
