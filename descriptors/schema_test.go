package descriptors

import (
	"encoding/json"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"gopkg.in/yaml.v3"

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

func TestTheSchemaAndTheLoaderAgree(t *testing.T) {
	schema, err := jsonschema.NewCompiler().Compile(filepath.Join(testbed.Root(), "policy.schema.json"))
	if err != nil {
		t.Fatal(err)
	}
	for text, valid := range map[string]bool{
		testbed.Policy(t, "public-api"): true, testbed.Policy(t, "mcp-server"): true, testbed.Policy(t, "saas"): true,
		"domain: d\ndescriptors: [{ key: k, value: 1, rate_limit: { unit: DAY, requests_per_unit: 1 }, descriptors: [{ key: l }] }]": true,
		"domain: d\ndescriptors: [{ key: k, burst_limit: 1 }]":                                                                       false, "domain: d": false,
		withLimits("{ per: ip, limit: 1, window: 60 }"): false, withLimits("{ per: ip, window: 1m }"): false,
		withLimits("{ per: ip, limit: 1, window: 1m, in_flight: 1 }"): false,
	} {
		var document any
		if err := yaml.Unmarshal([]byte(text), &document); err != nil {
			t.Fatal(err)
		}
		_, loadErr := parse(text)
		if schemaErr := schema.Validate(document); (schemaErr == nil) != valid || (loadErr == nil) != valid {
			t.Errorf("%s\nschema: %v\nloader: %v", text, schemaErr, loadErr)
		}
	}
}
