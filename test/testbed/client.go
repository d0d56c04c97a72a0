package testbed

import (
	"fmt"
	"strings"
	"testing"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

// Client calls a rate-limit service with the generated code, as any gateway might.
type Client struct {
	Conn *grpc.ClientConn
}

// Dial connects until the test ends.
func Dial(t testing.TB, address string, options ...grpc.DialOption) Client {
	t.Helper()
	// A later option wins, so the caller can ask for TLS.
	defaults := []grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())}
	conn, err := grpc.NewClient(address, append(defaults, options...)...)
	NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return Client{Conn: conn}
}

// Request builds a call. Each descriptor is entries as key=value, with spaces between.
func Request(domain string, descriptors ...string) *ratelimitv3.RateLimitRequest {
	request := &ratelimitv3.RateLimitRequest{Domain: domain}
	for _, text := range descriptors {
		var entries []*commonv3.RateLimitDescriptor_Entry
		for entry := range strings.FieldsSeq(text) {
			key, value, _ := strings.Cut(entry, "=")
			entries = append(entries, &commonv3.RateLimitDescriptor_Entry{Key: key, Value: value})
		}
		request.Descriptors = append(request.Descriptors, &commonv3.RateLimitDescriptor{Entries: entries})
	}
	return request
}

// Reply is a service's answer.
type Reply struct {
	*ratelimitv3.RateLimitResponse
}

// Send reports an error and returns an empty reply if the call fails. It may be used from any goroutine.
func (c Client) Send(t testing.TB, request *ratelimitv3.RateLimitRequest) Reply {
	t.Helper()
	response, err := ratelimitv3.NewRateLimitServiceClient(c.Conn).ShouldRateLimit(t.Context(), request)
	if err != nil {
		t.Error(err)
	}
	return Reply{RateLimitResponse: response}
}

// Ask is Send for a Request.
func (c Client) Ask(t testing.TB, domain string, descriptors ...string) Reply {
	t.Helper()
	return c.Send(t, Request(domain, descriptors...))
}

// OK reports whether the request may pass.
func (r Reply) OK() bool { return r.GetOverallCode() == ratelimitv3.RateLimitResponse_OK }

// Header joins the values of a response header.
func (r Reply) Header(name string) string {
	var values []string
	for _, header := range r.GetResponseHeadersToAdd() {
		if strings.EqualFold(header.GetKey(), name) {
			values = append(values, header.GetValue())
		}
	}
	return strings.Join(values, ", ")
}

// Status spells one descriptor's status, as in "OK, 5 per MINUTE, 4 left".
func (r Reply) Status(i int) string {
	if i >= len(r.GetStatuses()) {
		return "no status"
	}
	status := r.GetStatuses()[i]
	limit := status.GetCurrentLimit()
	if limit == nil {
		return status.GetCode().String() + ", no limit"
	}
	unit := limit.GetUnit().String()
	if multiplier := limit.GetUnitMultiplier(); multiplier != nil {
		unit = fmt.Sprint(multiplier.GetValue(), " ", unit)
	}
	return fmt.Sprintf("%s, %d per %s, %d left",
		status.GetCode(), limit.GetRequestsPerUnit(), unit, status.GetLimitRemaining())
}
