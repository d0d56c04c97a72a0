package rls

import (
	"fmt"
	"net/http"
	"runtime/debug"
)

// A panic refuses its request. A gRPC error would let it pass, and a client that could cause one would have no limit.
const failureText = "Rate limits could not be checked. Retry in 1 second."

var failureHeaders = []header{{name: "Retry-After", number: 1}, {name: "Content-Type", text: "text/plain"}}

// survive takes what recover gave, and reports whether that was a panic.
func (s *Server) survive(cause any) bool {
	if cause != nil && s.options.Panicked != nil {
		s.options.Panicked(fmt.Errorf("%v\n%s", cause, debug.Stack()))
	}
	return cause != nil
}

func failedLimitReply() []byte {
	var w writer
	w.varint(1, codeOverLimit)
	w.answer(failureHeaders, failureText)
	return w
}

func failedCheckReply() []byte {
	var w writer
	w.denial(http.StatusServiceUnavailable, failureHeaders, failureText)
	return w
}
