package rls

import (
	"io"
	"net/http"

	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// ServeJSON answers a RateLimitRequest in JSON, as envoyproxy/ratelimit's POST /json does.
func (s *Server) ServeJSON(w http.ResponseWriter, r *http.Request) {
	message, err := readJSONRequest(http.MaxBytesReader(w, r.Body, maxCallBytes))
	if err != nil {
		http.Error(w, "the body must be a RateLimitRequest in JSON: "+err.Error(), http.StatusBadRequest)
		return
	}
	var call limitCall
	call.decode(message)
	var reply ratelimitv3.RateLimitResponse
	if err := proto.Unmarshal(s.decide(r.Context(), &call), &reply); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", contentJSON)
	if reply.GetOverallCode() == ratelimitv3.RateLimitResponse_OVER_LIMIT {
		w.WriteHeader(http.StatusTooManyRequests)
	}
	_, _ = io.WriteString(w, protojson.MarshalOptions{}.Format(&reply))
}

func readJSONRequest(body io.Reader) ([]byte, error) {
	text, err := io.ReadAll(body)
	if err != nil {
		return nil, err
	}
	var request ratelimitv3.RateLimitRequest
	if err := protojson.Unmarshal(text, &request); err != nil {
		return nil, err
	}
	return proto.Marshal(&request)
}
