package resp

import (
	"testing"

	"envoy-rls/store/redis"
)

// OpenTransport reaches a single server until the test ends.
func OpenTransport(t *testing.T, url string) redis.Transport {
	single, err := openTransport(Options{URL: url, Mode: Single, Timeout: DefaultTimeout})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = single.Close() })
	return single
}
