package load

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"envoy-rls/test/testbed"
)

func TestTheSchemaHasTheLoadersKeysAndWords(t *testing.T) {
	var schema struct {
		Definitions map[string]struct {
			Properties map[string]json.RawMessage
			Enum       []string
		} `json:"$defs"`
	}
	if err := json.Unmarshal([]byte(testbed.ReadFile(t, "policy.schema.json")), &schema); err != nil {
		t.Fatal(err)
	}
	for name, keys := range map[string][]string{
		"policy": policyKeys, "defaults": defaultsKeys, "audit": auditKeys, "identity": identityKeys, "issuer": issuerKeys,
		"metadata": metadataKeys, "ip": ipKeys, "caller": callerKeys, "class": classKeys, "limit": limitKeys, "charge": chargeKeys,
		"rule_domain": ruleDomainKeys, "rule": ruleKeys, "rate_limit": rateLimitKeys, "replaces": replacesKeys,
	} {
		if got := slices.Sorted(maps.Keys(schema.Definitions[name].Properties)); !slices.Equal(got, slices.Sorted(slices.Values(keys))) {
			t.Errorf("%s: the schema has %v, and the loader %v", name, got, keys)
		}
	}
	// The loader lists its words when it meets another.
	for name, text := range map[string]string{
		"algorithm": "defaults: { algorithm: ? }", "refusal": "defaults: { refusal: ? }",
		"on_store_failure": "defaults: { on_store_failure: ? }", "headers": "headers: ?",
	} {
		_, err := parse(withLimits(byIP) + strings.Replace(text, "?", "neither_of_them", 1))
		_, words, _ := strings.Cut(err.Error(), "write one of ")
		testbed.Equal(t, name, strings.Join(schema.Definitions[name].Enum, ", "), words)
	}
}
