package generate_test

import (
	"flag"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	bootstrapv3 "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	"gopkg.in/yaml.v3"

	"envoy-rls/descriptors/load"
	"envoy-rls/envoy/generate"
	"envoy-rls/test/e2e/mesh"
	"envoy-rls/test/testbed"
)

var update = flag.Bool("update", false, "rewrite the checked-in output")

var (
	referencePolicies = []string{"public-api", "mcp-server", "saas"}
	gateway           = generate.Gateway{Listen: generate.Address{Host: "127.0.0.1", Port: 10000}, Upstream: generate.Address{Host: "127.0.0.1", Port: 3000}}
	ingress           = generate.Workload{Name: "envoy-rls", Namespace: "istio-system", Selector: map[string]string{"istio": "ingressgateway"}}
)

func optionsFor(t *testing.T, policy string, service ...generate.Address) generate.Options {
	t.Helper()
	set, err := load.Parse(load.File{Path: "policy.yaml", Content: []byte(policy)})
	if err != nil {
		t.Fatal(err)
	}
	if service == nil {
		service = []generate.Address{{Host: "127.0.0.1", Port: 8081}}
	}
	return generate.Options{Chain: set.Policies[0].Chain, Service: service}
}

func must(t *testing.T) func([]byte, error) string {
	return func(text []byte, err error) string {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
}

func TestCheckedInOutput(t *testing.T) {
	files := map[string]string{
		"examples/compose/envoy.yaml": must(t)(generate.Bootstrap(
			optionsFor(t, testbed.ReadFile(t, "examples/compose/policy/policy.yaml"), generate.Address{Host: "rls-1", Port: 8081}, generate.Address{Host: "rls-2", Port: 8081}),
			generate.Gateway{Listen: generate.Address{Host: "0.0.0.0", Port: 10000}, Admin: generate.Address{Host: "0.0.0.0", Port: 9901}, Upstream: generate.Address{Host: "sample", Port: 3000}})),
	}
	for _, name := range referencePolicies {
		policy := testbed.Policy(t, name)
		files["envoy/"+name+"/envoy.yaml"] = must(t)(generate.Bootstrap(optionsFor(t, policy), gateway))
		files["envoy/"+name+"/filters.yaml"] = must(t)(generate.Filters(optionsFor(t, policy)))
		files["envoy/"+name+"/istio.yaml"] = must(t)(generate.Istio(
			optionsFor(t, policy, generate.Address{Host: "envoy-rls-headless.envoy-rls.svc.cluster.local", Port: 8081}), ingress))
	}
	for path, want := range files {
		if *update {
			testbed.WriteFile(t, filepath.Join(testbed.Root(), path), want)
		} else if testbed.ReadFile(t, path) != want {
			t.Errorf("%s is out of date: run `make generate`", path)
		}
	}
}

// Words that YAML 1.1 would take for something else, and text that could end a quote or a comment.
const awkward = `
domain: "on\n#: \"x"
identity:
  jwt: [{ issuer: "no", audiences: ["1e3", "0x10", "~"], jwks: "https://[::1]:8443/keys?a=b" }]
  claims: { team: "cognito:groups or a.b" }
  metadata: { namespace: own }
  ip: { trusted_hops: 2 }
classes: { api: { routes: [/*], limits: [{ per: ip, limit: 1, window: 1s, charge: { metadata: { namespace: n, key: "y" } } }] } }
`

func TestOutputIsValidForEnvoyAndIstio(t *testing.T) {
	for _, policy := range []string{testbed.Policy(t, "public-api"), testbed.Policy(t, "saas"), awkward} {
		options := optionsFor(t, policy)
		options.CORSOrigins, options.FailClosed = []string{"https://app.example.com"}, true
		logged := gateway
		logged.AccessLog = filepath.Join(t.TempDir(), "access.log")
		config := must(t)(generate.Bootstrap(options, logged))
		mesh.DecodeYAML(t, config, &bootstrapv3.Bootstrap{})
		file := testbed.WriteFile(t, filepath.Join(t.TempDir(), "envoy.yaml"), config)
		for _, version := range []string{"envoy-1.36.4", "envoy-1.40.2"} {
			// This mode opens no connection.
			complaints, err := exec.Command(testbed.Program(t, version), "--mode", "validate", "--log-level", "warn", "--config-path", file).CombinedOutput()
			if err != nil || strings.Contains(string(complaints), "warning") {
				t.Errorf("%s: %v\n%s", version, err, complaints)
			}
		}
		for _, sidecar := range []bool{false, true} {
			workload := ingress
			workload.Sidecar = sidecar
			mesh.Apply(t, must(t)(generate.Istio(options, workload)), mesh.Proxy{Sidecar: sidecar, Listen: "127.0.0.1:1", Admin: "127.0.0.1:2", Upstream: "127.0.0.1:3"})
		}
		var snippet map[string]yaml.Node
		if err := yaml.Unmarshal([]byte(must(t)(generate.Filters(options))), &snippet); err != nil || len(snippet) != 3 {
			t.Errorf("the snippet has %d parts: %v", len(snippet), err)
		}
	}
}
