package replay

import (
	"slices"

	"envoy-rls/descriptors"
	"envoy-rls/internal/tuning/accesslog"
	"envoy-rls/jwtclaims"
)

var softwareField, hostsField = accesslog.BodyField("software"), accesslog.BodyField("redirect_hosts")

// Fields names what a log must keep for these policies.
func Fields(policies ...*descriptors.Policy) []string {
	fields := []string{
		descriptors.EntryMethod, descriptors.EntryPath, descriptors.EntryHost, descriptors.EntryRouteClass, accesslog.FieldBody,
		accesslog.FieldStatus, accesslog.FieldDuration, accesslog.FieldForwardedFor, softwareField, hostsField,
	}
	for _, policy := range policies {
		fields = append(append(fields, policy.Chain.Identity.AddressEntry()), policy.Chain.Identity.Entries()...)
		for _, row := range policy.Table() {
			fields = append(fields, accesslog.BodyField(row.Counts))
		}
		for _, source := range policy.Chain.CostSources {
			fields = append(fields, source.Entry())
		}
	}
	return fields
}

// fieldFor is the log's field for a name in `per`, or empty when it needs none.
func (r *replay) fieldFor(name string) string {
	switch name {
	case descriptors.PerAll:
		return ""
	case descriptors.PerSoftware:
		return softwareField
	case descriptors.PerRedirectHost:
		return hostsField
	case descriptors.PerIP:
		if r.policy.Chain.Identity.AddressEntry() == descriptors.EntryRemoteAddress && r.log.Has(accesslog.FieldForwardedFor) {
			return accesslog.FieldForwardedFor
		}
		return r.policy.Chain.Identity.AddressEntry()
	default:
		return name
	}
}

func (r *replay) logHasClaims() bool {
	return slices.ContainsFunc(r.policy.Chain.Identity.Claims, func(claim jwtclaims.Source) bool { return r.log.Has(claim.Entry) })
}

// lacks lists the fields that a limit reads and the log has no place for, and whether it can do without them.
func (r *replay) lacks(class *descriptors.Class, limit *descriptors.Limit) (missing []string, measurable bool) {
	has := func(field string) bool { return field == "" || r.log.Has(field) }
	measurable = limit.Per.AppliesWith(func(name string) bool { return has(r.fieldFor(name)) })
	for _, name := range limit.Per.Names {
		if field := r.fieldFor(name); !has(field) {
			missing = append(missing, field)
		}
	}
	require := func(needed bool, field string) {
		if needed && !has(field) {
			missing, measurable = append(missing, field), false
		}
	}
	require(true, limit.OnlyWith)
	require(limit.Counts != "", accesslog.BodyField(limit.Counts))
	require(limit.InFlight(), accesslog.FieldDuration)
	require(len(class.Hosts) > 0, descriptors.EntryHost)
	require(class.Anonymous != nil && !r.logHasClaims() && len(missing) == 0, descriptors.EntrySubject)
	if charge := limit.Charge; charge != nil {
		require(len(charge.Statuses) > 0, accesslog.FieldStatus)
		require(len(charge.Statuses) == 0, charge.Source.Entry())
	}
	slices.Sort(missing)
	return slices.Compact(missing), measurable && (class.Anonymous == nil || r.logHasClaims())
}
