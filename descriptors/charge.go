package descriptors

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"envoy-rls/store"
)

// The statuses that a response can have.
const (
	LowestStatus  = 100
	HighestStatus = 599
)

// Charge says what a response costs: one if it has any of Statuses, or without those whatever Source holds.
type Charge struct {
	Source   CostSource
	Statuses []int
}

// CostSource is where a response's cost is found: a response header in lower case, or else dynamic metadata.
type CostSource struct {
	Header   string
	Metadata MetadataKey
}

// Entry is the name under which Response.Costs, and the access log, have this source's value.
func (s CostSource) Entry() string {
	if s.Header != "" {
		return "cost.header." + s.Header
	}
	return "cost.metadata." + s.Metadata.Namespace + ":" + s.Metadata.Key
}

// ByStatus reports whether the response's status gives its cost.
func (c *Charge) ByStatus() bool { return len(c.Statuses) > 0 }

// CostOf rounds a fraction up. A value that is missing, or is no positive number, costs nothing.
func (c *Charge) CostOf(response *Response) int64 {
	if slices.Contains(c.Statuses, response.Status) {
		return 1
	}
	if c.ByStatus() {
		return 0
	}
	cost, err := strconv.ParseFloat(response.Costs.Get(c.Source.Entry()), 64)
	if err != nil || math.IsNaN(cost) || cost <= 0 {
		return 0
	}
	return int64(min(math.Ceil(cost), float64(store.MaxAmount)))
}

// String is empty for no charge.
func (c *Charge) String() string {
	switch {
	case c == nil:
		return ""
	case c.ByStatus():
		return "status " + strings.Trim(fmt.Sprint(c.Statuses), "[]")
	default:
		return cmp.Or(c.Source.Header, c.Source.Metadata.Key)
	}
}
