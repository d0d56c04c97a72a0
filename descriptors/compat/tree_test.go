package compat

import (
	"fmt"
	"testing"

	"envoy-rls/test/testbed"
)

func TestGlobs(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"a*", "a"}: true, {"a*", "a/b"}: true, {"*", ""}: true, {"a*b*c", "abbc"}: true, {"a", "a"}: true,
		{"a*a", "a"}: false, {"a*b*c", "acb"}: false, {"a", "ab"}: false, {"*ab*ab", "aab"}: false,
	} {
		testbed.Equal(t, fmt.Sprint(pair), globMatches(pair[0], pair[1]), want)
	}
}
