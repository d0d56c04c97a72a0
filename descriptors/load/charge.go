package load

import (
	"slices"

	"envoy-rls/descriptors"
	"envoy-rls/internal/yamlread"
)

// parseCharge also tells the chain where Envoy must look for the cost.
func (p *domainParser) parseCharge(node yamlread.Node) *descriptors.Charge {
	const oneSource = "a charge has one of header, metadata and status"
	if !node.Present() {
		return nil
	}
	fields := node.Fields(chargeKeys...)
	metadata := fields.Get("metadata")
	charge := &descriptors.Charge{Source: descriptors.CostSource{
		Header:   parseHeaderName(fields.Get("header")),
		Metadata: parseMetadataKey(metadata),
	}}
	for _, status := range fields.Get("status").Items() {
		code := status.Int(descriptors.LowestStatus, descriptors.HighestStatus)
		charge.Statuses = append(charge.Statuses, int(code))
	}
	slices.Sort(charge.Statuses)

	switch {
	case charge.ByStatus():
		fields.Forbid(oneSource, "header", "metadata")
		return charge
	case fields.Get("header").Present():
		fields.Forbid(oneSource, "metadata")
	case metadata.IsMap():
		metadata.AnyFields().Get("key").Required("tokens")
	case node.IsMap() && !metadata.Present():
		node.Errorf("charge needs one of header: NAME, metadata: { namespace, key } and status: [401]")
	}
	p.policy.Chain.CostSources = append(p.policy.Chain.CostSources, charge.Source)
	return charge
}
