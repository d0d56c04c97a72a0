package reply

import (
	"envoy-rls/descriptors"
	"envoy-rls/internal/limiter"
)

// usageReport is the body of the `usage` route.
type usageReport struct {
	RouteClass string `json:"routeClass"`
	QuotaTier  string `json:"quotaTier"`
	// Limits is null while the store is down.
	Limits []usageLimit           `json:"limits"`
	Policy []descriptors.TableRow `json:"policy"`
}

type usageLimit struct {
	Name      string `json:"name"`
	Limit     int64  `json:"limit"`
	Remaining int64  `json:"remaining"`
	Reset     int64  `json:"reset"`
}

func usageBody(d *limiter.Decision) string {
	report := usageReport{RouteClass: d.ClassName(), QuotaTier: d.Caller.Tier, Policy: []descriptors.TableRow{}}
	if d.Usage.Quotas != nil {
		report.Limits = []usageLimit{}
	}
	for _, quota := range d.Usage.Quotas {
		report.Limits = append(report.Limits, usageLimit{
			Name: quota.Name, Limit: quota.Limit, Remaining: quota.Remaining, Reset: unixSeconds(quota.ResetAt),
		})
	}
	for _, row := range d.Policy.Table() {
		if !row.Shadow {
			report.Policy = append(report.Policy, row)
		}
	}
	return marshal(report)
}
