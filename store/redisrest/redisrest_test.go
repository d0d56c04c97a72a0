package redisrest_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"envoy-rls/internal/testbed"
	"envoy-rls/store"
	"envoy-rls/store/redisrest"
	"envoy-rls/store/remote"
	"envoy-rls/store/storetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func open(t *testing.T, url string, clock func() time.Time) store.Store {
	t.Helper()
	s, err := redisrest.Open(redisrest.Options{
		URL: url, Timeout: 5 * time.Second, Options: remote.Options{Clock: clock},
		Token: func() (string, error) { return "hunter2", nil },
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func TestSuite(t *testing.T) {
	url := testbed.StartRESTFront(t, testbed.StartRedis(t, testbed.RedisOptions{}), "hunter2")
	storetest.Run(t, func(t *testing.T, clock func() time.Time) store.Store { return open(t, url, clock) }, storetest.Options{})
}

func TestBadAnswersAreErrorsWithoutTheToken(t *testing.T) {
	for _, c := range []struct {
		status     int
		body, want string
	}{
		{401, `{"error":"WRONGPASS invalid token hunter2"}`, "401: WRONGPASS"},
		{400, `{"error":"ERR max daily request limit exceeded"}`, "max daily request limit"},
		{502, `<html>bad gateway</html>`, "answered 502"},
		{200, `<html>sign in</html>`, "reading the REST store's reply"},
		{200, `{"result":[1,2]}`, "2 numbers for 1 buckets"},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(c.status)
			_, _ = w.Write([]byte(c.body))
		}))
		op := store.Op{Buckets: []store.Bucket{{Rule: storetest.NewRule(store.Fixed, time.Minute), Limit: 1, Cost: 1}}}
		_, err := open(t, server.URL, nil).Decide(t.Context(), op)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", c.body, err)
		}
		server.Close()
	}
}
