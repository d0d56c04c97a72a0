// Package repo tests the repository itself: its layers and its documents.
package repo

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"envoy-rls/test/testbed"
)

func TestImportsGoOneWay(t *testing.T) {
	const transport = `google.golang.org/(grpc|protobuf)|github.com/envoyproxy/|envoy-rls/(rls|envoy|cmd)`
	for packages, forbidden := range map[string]string{
		"./store ./store/memory ./store/redis/...": transport + `|envoy-rls/(descriptors|jwtclaims|internal)`,
		"./jwtclaims":     transport + `|envoy-rls/(descriptors|store|internal)`,
		"./descriptors":   transport + `|envoy-rls/(store/|internal/(limiter|body))|github.com/redis/`,
		"./cmd/envoy-rls": `envoy-rls/test/|k8s.io/|istio.io/|testing$`,
	} {
		list := exec.Command("go", strings.Fields("list -deps "+packages)...)
		list.Dir = testbed.Root()
		imports, err := list.Output()
		if err != nil || !strings.Contains(string(imports), "envoy-rls/") {
			t.Fatalf("%s: %v", packages, err)
		}
		if found := regexp.MustCompile(`(?m)^(`+forbidden+`).*`).FindAllString(string(imports), 3); found != nil {
			t.Errorf("%s depends on %v", packages, found)
		}
	}
}
