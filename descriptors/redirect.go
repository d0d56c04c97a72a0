package descriptors

import (
	"slices"
	"strings"
)

// When Envoy follows a redirect by itself, the request meets the filters again with its new URL. It has paid the
// limits of its old URL, and must not pay them twice. It does pay any others, or a redirect would lead around them.

// classesBeforeRedirect is nil for a request that was not redirected.
func (e *ClassEngine) classesBeforeRedirect(caller *Caller) []*Class {
	url := caller.Entries.Get(EntryRedirectedFrom)
	if url == "" {
		return nil
	}
	_, hostAndPath, _ := strings.Cut(url, "://")
	host, path, _ := strings.Cut(hostAndPath, "/")
	var before Plan
	before.Caller = *caller
	// The class in the new route's metadata says nothing of the old route, and so is left out.
	before.Caller.Entries = Entries{
		{Key: EntryHost, Value: host},
		{Key: EntryPath, Value: "/" + path},
		{Key: EntryMethod, Value: caller.Entries.Get(EntryMethod)},
	}
	e.matchClass(routeOf(&before.Caller), &before)
	return slices.Collect(before.classes())
}

// hasLimit finds a shared limit in any of the classes that share it.
func hasLimit(classes []*Class, limit *Limit) bool {
	hasSameBuckets := func(other *Limit) bool { return other.Spec == limit.Spec }
	for _, class := range classes {
		if slices.ContainsFunc(class.Limits, hasSameBuckets) {
			return true
		}
	}
	return false
}
