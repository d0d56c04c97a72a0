package limiter

import (
	"envoy-rls/descriptors"
	"envoy-rls/descriptors/compat"
)

// A policy has one of two engines: that of classes, or that of envoyproxy/ratelimit's rules. All that differs
// between them after planning is in this file.

// classEngineOf is nil unless the policy has classes. Only those have a guard and steps after Admit.
func classEngineOf(policy *descriptors.Policy) *descriptors.ClassEngine {
	if policy == nil {
		return nil
	}
	classes, _ := policy.Engine.(*descriptors.ClassEngine)
	return classes
}

func ruleEngineOf(policy *descriptors.Policy) *compat.Engine {
	if policy == nil {
		return nil
	}
	rules, _ := policy.Engine.(*compat.Engine)
	return rules
}

// spentQuotaModeRule is the one refusal that the store cannot see coming: that of all such rules together.
func spentQuotaModeRule(policy *descriptors.Policy, buckets []descriptors.Bucket) *descriptors.Bucket {
	if rules := ruleEngineOf(policy); rules != nil {
		return rules.SpentQuotaModeRule(buckets)
	}
	return nil
}

// Status is the answer for one of the request's descriptors. Classes read them all as one, so there each is the same.
func (d *Decision) Status(descriptor int) descriptors.Status {
	rules := ruleEngineOf(d.Policy)
	if rules == nil || d.Reason == BadCall {
		return descriptors.Status{Passes: d.Passes(), Bucket: d.quotaBucket, Name: d.Quota.Name}
	}
	status := rules.Status(&d.Plan, descriptor)
	if status.Bucket != nil && status.Bucket.State.Unknown {
		return descriptors.Status{Passes: d.Reason != StoreUnavailable}
	}
	return status
}

// RefusalFormat is that for a refusal's body.
func (d *Decision) RefusalFormat() descriptors.RefusalFormat {
	rules := ruleEngineOf(d.Policy)
	switch {
	case d.Policy == nil:
		return descriptors.RefusalProblem
	case rules != nil:
		return rules.RefusalFormat(d.Refusing)
	case d.Class == nil:
		return d.Policy.Refusal
	default:
		return d.Class.Refusal
	}
}

// Metadata is what the policy has for the gateway's other filters, as JSON values, or nil.
func (d *Decision) Metadata() map[string]any {
	if rules := ruleEngineOf(d.Policy); rules != nil {
		return rules.Metadata(d.Buckets)
	}
	return nil
}
