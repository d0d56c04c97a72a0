package rls

import (
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"envoy-rls/descriptors"
	"envoy-rls/internal/limiter"
)

const contentJSON = "application/json"

// refusalFacts is what every format adds for programs to read.
type refusalFacts struct {
	Reason     limiter.Reason `json:"reason"`
	LimitName  string         `json:"limit_name,omitempty"`
	Limit      *int64         `json:"limit,omitempty"`
	Remaining  *int64         `json:"remaining,omitempty"`
	RetryAfter int64          `json:"retry_after,omitempty"`
}

// problem follows RFC 9457.
type problem struct {
	Type   string `json:"type"`
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
	refusalFacts
}

type oauthError struct {
	Error       string `json:"error"`
	Description string `json:"error_description"`
}

type rpcEnvelope struct {
	Version string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id"`
	Error   *rpcError       `json:"error,omitempty"`
	Result  *toolResult     `json:"result,omitempty"`
}

type rpcError struct {
	Code    int          `json:"code"`
	Message string       `json:"message"`
	Data    refusalFacts `json:"data"`
}

type toolResult struct {
	// ResultType is required from MCP's 2026-07-28 revision on. Older clients pass over it.
	ResultType string        `json:"resultType"`
	Content    []toolContent `json:"content"`
	IsError    bool          `json:"isError"`
}

type toolContent struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

const rpcParseError, rpcInvalidRequest = -32700, -32600

func refusalBody(d *limiter.Decision) (contentType, body string) {
	format := d.Refusal()
	if format == descriptors.RefusalBare {
		return "", ""
	}
	facts := refusalFacts{Reason: d.Reason, RetryAfter: limiter.CeilSeconds(d.RetryAfter)}
	if d.Refusing != limiter.None {
		quota := d.QuotaOf(d.Refusing)
		facts.LimitName, facts.Limit, facts.Remaining = quota.Name, &quota.Limit, &quota.Remaining
	}
	status, message := d.HTTPStatus(), explain(d)
	registering := d.Reason == limiter.BadBody && d.Plan.BodyLimits[0].ReadsRegistration()
	switch {
	case registering:
		return contentJSON, marshal(oauthError{"invalid_client_metadata", message})
	case format == descriptors.RefusalOAuth:
		return contentJSON, marshal(oauthError{"temporarily_unavailable", message})
	case format == descriptors.RefusalProblem:
		return "application/problem+json", marshal(problem{"about:blank", http.StatusText(status), status, message, facts})
	default:
		return contentJSON, marshal(rpcRefusal(d, status, message, facts))
	}
}

func rpcRefusal(d *limiter.Decision, status int, message string, facts refusalFacts) rpcEnvelope {
	envelope := rpcEnvelope{Version: "2.0"}
	if d.RPC != nil {
		envelope.ID = d.RPC.ID
	}
	switch {
	case status == http.StatusOK:
		envelope.Result = &toolResult{"complete", []toolContent{{"text", message}}, true}
	case status == http.StatusTooManyRequests:
		envelope.Error = &rpcError{status, message, facts}
	case d.Reason == limiter.BadBody && status == http.StatusBadRequest:
		envelope.Error = &rpcError{rpcParseError, message, facts}
	default:
		envelope.Error = &rpcError{rpcInvalidRequest, message, facts}
	}
	return envelope
}

// explain is for a person or a model to read.
func explain(d *limiter.Decision) string {
	retry := fmt.Sprintf("Retry in %d seconds.", limiter.CeilSeconds(d.RetryAfter))
	if d.RetryAfter == time.Second {
		retry = "Retry in 1 second."
	}
	switch d.Reason {
	case limiter.OverLimit:
		return "Rate limit exceeded. " + retry
	case limiter.TooManyInFlight:
		return fmt.Sprintf("Too many requests at once: the limit is %d. %s", d.Plan.Buckets[d.Refusing].Limit, retry)
	case limiter.StoreUnavailable:
		return "Rate limits cannot be checked just now. " + retry
	case limiter.TooManyBodies:
		return "Too many bodies are waiting to be counted. " + retry
	case limiter.Suspended:
		return "Access is suspended. Waiting will not help."
	case limiter.Ambiguous:
		return "The request's credential is ambiguous: send just one, with no escapes and nothing after it."
	case limiter.Blocked:
		return "The limit for this request is 0. Waiting will not help."
	case limiter.TooCostly:
		bucket := &d.Plan.Buckets[d.Refusing]
		if d.RPC != nil && d.RPC.Batch {
			return fmt.Sprintf("This batch costs %d and the limit is %d: split it into smaller batches.", bucket.Cost, bucket.Capacity())
		}
		return fmt.Sprintf("This request costs %d and the limit is %d. Waiting will not help.", bucket.Cost, bucket.Capacity())
	case limiter.BadBody:
		return fmt.Sprintf("The request cannot be counted: %v.", d.BodyError)
	default:
		return "The request is too large or malformed for its rate limits to be checked."
	}
}

// marshal is for types that always have a JSON form.
func marshal[T problem | oauthError | rpcEnvelope | usageReport | *descriptors.Body](value T) string {
	text, _ := json.Marshal(value)
	return string(text)
}
