package limiter

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"envoy-rls/descriptors"
	"envoy-rls/internal/body"
	"envoy-rls/test/policytest"
	"envoy-rls/test/testbed"
)

// sendBody takes a request through Admit and Body.
func sendBody(t *testing.T, l *Limiter, content string) (atAdmit, atBody *Decision) {
	atAdmit, ticket := l.Admit(t.Context(), policytest.Request(""), descriptors.FullCapabilities)
	atBody = l.Body(t.Context(), ticket, &Content{Request: body.Request{Content: []byte(content)}})
	return atAdmit, atBody
}

func TestBodySpeaksForAdmitToo(t *testing.T) {
	const ping, other = `{"method":"ping"}`, `{"method":"other"}`
	const limits = "limits: [{ per: ip, limit: 3, window: 1h }, { per: ip, counts: ping, limit: 1 }]"
	type told struct {
		reason     Reason
		quota      string
		remaining  int64
		retryAfter time.Duration
	}
	synctest.Test(t, func(t *testing.T) {
		l, _ := newLimiter(t, oneClass(limits))
		for i, request := range []struct {
			body string
			want told
		}{
			{body: other, want: told{reason: Allowed, quota: "ip_1h", remaining: 2}},
			{body: ping, want: told{reason: Allowed, quota: "ip_ping_1m", remaining: 0}},
			{body: ping, want: told{reason: OverLimit, quota: "ip_1h", remaining: 0, retryAfter: time.Hour}},
		} {
			atAdmit, d := sendBody(t, l, request.body)
			got := told{reason: d.Reason, quota: d.Quota.Name, remaining: d.Quota.Remaining, retryAfter: d.RetryAfter}
			testbed.Equal(t, fmt.Sprint("request ", i+1), got, request.want)
			testbed.Equal(t, "Admit is final", atAdmit.Final, false)
			testbed.Equal(t, "Body is final", d.Final, true)
		}
	})
}

func TestAShadowClassNeverRefusesABody(t *testing.T) {
	l, _ := newLimiter(t, oneClass("shadow: true, limits: { per: ip, counts: ping, limit: 0 }"))
	for _, content := range []string{`{"method":"ping"}`, `not JSON`} {
		_, d := sendBody(t, l, content)
		testbed.Equal(t, content+": result", d.Result, ResultShadowRefused)
		testbed.Equal(t, content+": quota", d.Quota.Name, "")
	}
}
