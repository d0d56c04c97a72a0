package descriptors

import (
	"slices"
	"strings"
)

// The names in `per` that are not entries.
const (
	PerIP           = "ip"
	PerAll          = "all"
	PerSoftware     = "software"
	PerRedirectHost = "redirect_host"
)

// Per says whose bucket a request falls in: that of the first name present, or with Both that of all together.
type Per struct {
	Names []string
	Both  bool
}

const bothSeparator = " and "

func (p Per) String() string {
	if p.Both {
		return strings.Join(p.Names, bothSeparator)
	}
	return strings.Join(p.Names, " or ")
}

// AppliesWith reports whether a request that has just the names for which has is true gets a bucket.
func (p Per) AppliesWith(has func(name string) bool) bool {
	if p.Both {
		lacks := func(name string) bool { return !has(name) }
		return !slices.ContainsFunc(p.Names, lacks)
	}
	return slices.ContainsFunc(p.Names, has)
}

// AlwaysPresent reports whether every request has the name.
func AlwaysPresent(name string) bool { return name == PerIP || name == PerAll }
