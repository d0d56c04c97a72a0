package memory

// Twin: store/redis/script/lua/leases.lua.

import (
	"slices"
	"sort"
	"unsafe"

	"envoy-rls/store"
)

// leases are the slots of requests in flight, the first to expire first.
type leases struct {
	held []lease
}

type lease struct {
	name    store.Lease
	expires int64
}

// firstAfter is the index of the first lease that outlives the instant.
func (l *leases) firstAfter(instant int64) int {
	return sort.Search(len(l.held), func(i int) bool { return l.held[i].expires > instant })
}

func (l *leases) advance(_ *store.Bucket, now int64) { l.held = l.held[l.firstAfter(now):] }

func (l *leases) used() int64 { return int64(len(l.held)) }

func (l *leases) returnOf(_ *store.Bucket, amount int64) int64 {
	rank := min(amount, l.used()) - 1
	return l.held[rank].expires
}

// add renews a lease that is held already.
func (l *leases) add(b *store.Bucket, _ int64, name store.Lease, now int64) {
	l.remove(name)
	expires := now + b.Spec.Window.Microseconds()
	l.held = slices.Insert(l.held, l.firstAfter(expires), lease{name: name, expires: expires})
}

func (l *leases) refund(_ *store.Bucket, name store.Lease, _, _ int64) { l.remove(name) }

func (l *leases) remove(name store.Lease) {
	l.held = slices.DeleteFunc(l.held, func(held lease) bool { return held.name == name })
}

func (l *leases) bytes() int {
	return int(unsafe.Sizeof(*l)) + cap(l.held)*int(unsafe.Sizeof(lease{}))
}
