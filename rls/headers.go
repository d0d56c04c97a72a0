package rls

import (
	"strconv"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"envoy-rls/descriptors"
	"envoy-rls/internal/limiter"
)

// header has its number as its value, unless it has a text.
type header struct {
	name, text string
	number     int64
}

// header writes envoy.config.core.v3.HeaderValue.
func (w *writer) header(number protowire.Number, h header) {
	start := w.open(number)
	w.text(1, h.name)
	value := w.open(2)
	if *w = append(*w, h.text...); h.text == "" {
		*w = strconv.AppendInt(*w, h.number, 10)
	}
	w.close(value)
	w.close(start)
}

// answer is what the client is told: headers, appended to those given, and a body for a refusal.
func answer(d *limiter.Decision, headers []header) (_ []header, body string) {
	if quota := d.Quota; quota.Name != "" && d.Policy != nil && d.Policy.Headers != descriptors.HeadersNone {
		reset := unixSeconds(quota.ResetAt)
		if d.Policy.Headers == descriptors.HeadersSeconds {
			reset = d.ResetSeconds(quota)
		}
		headers = append(headers,
			header{name: "RateLimit-Limit", number: quota.Limit},
			header{name: "RateLimit-Remaining", number: quota.Remaining},
			header{name: "RateLimit-Reset", number: reset})
	}
	if d.Reason.Passes() {
		return headers, ""
	}
	if d.RetryAfter > 0 {
		headers = append(headers, header{name: "Retry-After", number: limiter.CeilSeconds(d.RetryAfter)})
	}
	contentType, body := refusalBody(d)
	if body != "" {
		headers = append(headers, header{name: "Content-Type", text: contentType})
	}
	return headers, body
}

// unixSeconds rounds up, so that a client who waits until then is never early.
func unixSeconds(instant time.Time) int64 { return instant.Add(time.Second - 1).Unix() }
