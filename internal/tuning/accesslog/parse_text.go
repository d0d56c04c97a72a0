package accesslog

import (
	"bytes"

	"envoy-rls/descriptors"
)

// This file reads Envoy's default format, and Istio's, which has more fields:
//
//	[time] "request" status flags in out duration upstream_time "xff" "agent" "id" "host" "upstream"
//
//	[time] "request" status flags details termination "failure" in out duration upstream_time
//		"xff" "agent" "id" "host" "upstream" cluster upstream_local local remote server_name route
//
// A line is split into parts at its quotes, and a part into words at its spaces.

// The positions of the parts. An agent may hold quotes, so what follows it is counted from the end.
const (
	partTime    = 0
	partRequest = 1
	partStatus  = 2

	envoyPartTiming       = partStatus
	envoyPartForwardedFor = 3
	istioPartTiming       = 4
	istioPartForwardedFor = 5

	partHostFromEnd = 4
	leastParts      = 13
)

// The positions of the words in their parts.
const (
	// The request is such as GET /search HTTP/1.1.
	wordMethod   = 0
	wordPath     = 1
	requestWords = 3

	wordStatus       = 0
	leastStatusWords = 2

	wordDurationFromEnd = 2
	leastTimingWords    = 4

	// istioWordRemote is in the last part, which in Envoy's format is empty.
	istioWordRemote = 3
)

// readText reads a line that starts with a bracket.
func (p *parser) readText(line []byte) error {
	parts := bytes.Split(line, []byte(`"`))
	if len(parts) < leastParts {
		return errFormat
	}
	partTiming := envoyPartTiming
	partForwardedFor := envoyPartForwardedFor
	ending := bytes.Fields(parts[len(parts)-1])
	isIstio := len(ending) > istioWordRemote
	if isIstio {
		partTiming = istioPartTiming
		partForwardedFor = istioPartForwardedFor
		p.set(descriptors.EntryRemoteAddress, ending[istioWordRemote])
	}

	request := bytes.Fields(parts[partRequest])
	status := bytes.Fields(parts[partStatus])
	timing := bytes.Fields(parts[partTiming])
	if len(request) != requestWords || len(status) < leastStatusWords || len(timing) < leastTimingWords {
		return errFormat
	}
	p.set(FieldStartTime, bytes.Trim(parts[partTime], "[] "))
	p.set(descriptors.EntryMethod, request[wordMethod])
	p.set(descriptors.EntryPath, request[wordPath])
	p.set(descriptors.EntryHost, parts[len(parts)-partHostFromEnd])
	p.set(FieldStatus, status[wordStatus])
	p.set(FieldDuration, timing[len(timing)-wordDurationFromEnd])

	// These formats always have a place for the header. Only a value shows that the log can tell addresses by it.
	forwardedFor := parts[partForwardedFor]
	if string(forwardedFor) != noValue {
		p.set(FieldForwardedFor, forwardedFor)
	}
	return nil
}
