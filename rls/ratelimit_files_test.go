package rls_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"

	"envoy-rls/descriptors/load"
	"envoy-rls/test/testbed"
)

// recordedCall is a call of one descriptor, with what envoyproxy/ratelimit answered.
type recordedCall struct {
	Domain string
	// Entries has each as a key and a value.
	Entries [][2]string
	// Answer is in the form of testbed.Reply.Status.
	Answer string
}

func (c recordedCall) request() *ratelimitv3.RateLimitRequest {
	descriptor := &commonv3.RateLimitDescriptor{}
	for _, pair := range c.Entries {
		entry := &commonv3.RateLimitDescriptor_Entry{Key: pair[0], Value: pair[1]}
		descriptor.Entries = append(descriptor.Entries, entry)
	}
	return &ratelimitv3.RateLimitRequest{Domain: c.Domain, Descriptors: []*commonv3.RateLimitDescriptor{descriptor}}
}

// The files are other people's, so they are kept outside the repository, with what envoyproxy/ratelimit answered.
func TestFilesFromTheField(t *testing.T) {
	dir := filepath.Join(testbed.Root(), "..", "shared", "ratelimit-files")
	if _, err := os.Stat(dir); err != nil {
		t.Skip("../shared/ratelimit-files is not here")
	}
	answers := testbed.ReadFile(t, filepath.Join(dir, "answers.json"))
	var byFile map[string][]recordedCall
	testbed.NoError(t, json.Unmarshal([]byte(answers), &byFile))
	if len(byFile) < 19 {
		t.Fatalf("answers for %d files", len(byFile))
	}
	for file, recorded := range byFile {
		s := serve(t, testbed.ReadFile(t, filepath.Join(dir, file)))
		for _, call := range recorded {
			// A year and a day empties every bucket.
			s.clock.Set(s.clock.Now().AddDate(1, 0, 1))
			testbed.Equal(t, fmt.Sprint(file, call.Entries), s.Send(t, call.request()).Status(0), call.Answer)
		}
	}

	// This file does not load, so it has no answers.
	_, err := load.Policies(filepath.Join(dir, "14.yaml"))
	testbed.Equal(t, "unknown keys", strings.Count(fmt.Sprint(err), `:5: unknown key "burst_limit"`), 6)
}
