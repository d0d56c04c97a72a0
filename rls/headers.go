package rls

import (
	"strconv"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"envoy-rls/descriptors"
	"envoy-rls/internal/limiter"
)

type header struct {
	name, value string
}

// header writes envoy.config.core.v3.HeaderValue.
func (w *writer) header(number protowire.Number, h header) {
	start := w.open(number)
	w.text(1, h.name)
	w.text(2, h.value)
	w.close(start)
}

// answer is what the client is told: headers, appended to those given, and a body for a refusal.
func answer(d *limiter.Decision, headers []header) (_ []header, body string) {
	if quota := d.Quota; quota.Name != "" && d.Policy != nil && d.Policy.Headers != descriptors.HeadersNone {
		reset := unixSeconds(quota.ResetAt)
		if d.Policy.Headers == descriptors.HeadersSeconds {
			reset = max(0, limiter.CeilSeconds(quota.ResetAt.Sub(d.Now)))
		}
		headers = append(headers,
			header{"RateLimit-Limit", strconv.FormatInt(quota.Limit, 10)},
			header{"RateLimit-Remaining", strconv.FormatInt(quota.Remaining, 10)},
			header{"RateLimit-Reset", strconv.FormatInt(reset, 10)})
	}
	if d.Reason.Passes() {
		return headers, ""
	}
	if d.RetryAfter > 0 {
		headers = append(headers, header{"Retry-After", strconv.FormatInt(limiter.CeilSeconds(d.RetryAfter), 10)})
	}
	contentType, body := refusalBody(d)
	if body != "" {
		headers = append(headers, header{"Content-Type", contentType})
	}
	return headers, body
}

// unixSeconds rounds up, so that a client who waits until then is never early.
func unixSeconds(instant time.Time) int64 { return instant.Add(time.Second - 1).Unix() }
