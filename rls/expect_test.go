package rls_test

import (
	"slices"
	"strconv"

	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"

	"envoy-rls/test/testbed"
)

type code = ratelimitv3.RateLimitResponse_Code

const (
	codeOK        = ratelimitv3.RateLimitResponse_OK
	codeOverLimit = ratelimitv3.RateLimitResponse_OVER_LIMIT

	second = ratelimitv3.RateLimitResponse_RateLimit_SECOND
	minute = ratelimitv3.RateLimitResponse_RateLimit_MINUTE
	hour   = ratelimitv3.RateLimitResponse_RateLimit_HOUR
	year   = ratelimitv3.RateLimitResponse_RateLimit_YEAR
)

// told is a reply's code, with its RateLimit-* and Retry-After headers.
type told struct {
	code                                code
	limit, remaining, reset, retryAfter int64
}

// absent stands for a header that a reply lacks.
const absent = -1

func passes(limit, remaining, reset int64) told {
	return told{code: codeOK, limit: limit, remaining: remaining, reset: reset, retryAfter: absent}
}

func refused(limit, remaining, reset, retryAfter int64) told {
	return told{code: codeOverLimit, limit: limit, remaining: remaining, reset: reset, retryAfter: retryAfter}
}

func passesWithoutQuota() told { return passes(absent, absent, absent) }

func refusedWithoutQuota(retryAfter int64) told { return refused(absent, absent, absent, retryAfter) }

func (s *server) expect(reply testbed.Reply, want told) {
	s.t.Helper()
	got := told{
		code:       reply.GetOverallCode(),
		limit:      s.numberIn(reply, "RateLimit-Limit"),
		remaining:  s.numberIn(reply, "RateLimit-Remaining"),
		reset:      s.numberIn(reply, "RateLimit-Reset"),
		retryAfter: s.numberIn(reply, "Retry-After"),
	}
	if got != want {
		s.t.Errorf("got %+v, want %+v", got, want)
	}
}

func (s *server) numberIn(reply testbed.Reply, header string) int64 {
	s.t.Helper()
	text := reply.Header(header)
	if text == "" {
		return absent
	}
	number, err := strconv.ParseUint(text, 10, 63)
	testbed.NoError(s.t, err)
	return int64(number)
}

// status is the answer for one descriptor. Its limit is for multiplier units, or for one where that is 0.
type status struct {
	code                         code
	unit                         ratelimitv3.RateLimitResponse_RateLimit_Unit
	limit, multiplier, remaining uint32
}

func (s *server) expectStatuses(reply testbed.Reply, want ...status) {
	s.t.Helper()
	var got []status
	for _, sent := range reply.GetStatuses() {
		limit := sent.GetCurrentLimit()
		got = append(got, status{
			code: sent.GetCode(), remaining: sent.GetLimitRemaining(),
			limit: limit.GetRequestsPerUnit(), unit: limit.GetUnit(), multiplier: limit.GetUnitMultiplier().GetValue(),
		})
	}
	if !slices.Equal(got, want) {
		s.t.Errorf("got %+v, want %+v", got, want)
	}
}
