package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"

	"envoy-rls/test/sample"
	"envoy-rls/test/testbed"
)

const (
	// faultLargeCost shows an amount that is mistaken for a count of requests.
	faultLargeCost = 3
	// faultReservation is no multiple of that, so one that stays cannot pass for other requests.
	faultReservation = 10
)

// ask calls one replica. Without Envoy's later stages, every window limit counts the call as one request.
func (a *faultAccount) ask(ctx context.Context, r *faultReplica) faultEntry {
	ctx, cancel := context.WithTimeout(ctx, faultTimeout)
	defer cancel()
	call := testbed.Request(faultDomain, "route_class="+a.class.name()+" sub="+a.subject)
	entry := faultEntry{sent: time.Now(), replica: r, cost: 1}
	reply, err := ratelimitv3.NewRateLimitServiceClient(r.client.Conn).ShouldRateLimit(ctx, call)
	entry.answered = time.Now()
	switch {
	case err != nil:
		entry.outcome = faultFailed
		entry.detail = err.Error()
	case reply.GetOverallCode() == ratelimitv3.RateLimitResponse_OK:
		entry.outcome = faultPassed
		entry.tookLast = testbed.Reply{RateLimitResponse: reply}.Header("RateLimit-Remaining") == "0"
	default:
		entry.outcome = faultRefusalOf(reply.GetRawBody())
		entry.detail = string(reply.GetRawBody())
	}
	return entry
}

// cost is 1 where the limit is reached, so that a refusal always means that nothing is left.
func (a *faultAccount) cost() int {
	if a.class.meter == faultFailures {
		return 0
	}
	canVary := a.class.meter.reserves > 0 || a.class.meter == faultBody
	if canVary && a.class.limit == faultRoomyLimit {
		return faultLargeCost
	}
	return 1
}

// post sends a request through Envoy.
func (a *faultAccount) post(ctx context.Context, rig *faultRig) faultEntry {
	entry := faultEntry{sent: time.Now(), cost: a.cost(), reserved: a.class.meter.reserves}
	status, body, err := a.exchange(ctx, rig)
	entry.answered = time.Now()
	switch {
	case err != nil && ctx.Err() != nil:
		entry.outcome = faultCancelled
	case err != nil:
		entry.outcome = faultFailed
		entry.detail = err.Error()
	case status == http.StatusOK:
		entry.outcome = faultPassed
	default:
		entry.outcome = faultRefusalOf(body)
		entry.detail = fmt.Sprintf("%d %s", status, body)
	}
	return entry
}

func (a *faultAccount) exchange(ctx context.Context, rig *faultRig) (status int, body []byte, err error) {
	url := "http://" + rig.gateway + "/" + a.class.name()
	content := ""
	switch meter := a.class.meter; {
	case meter.reserves > 0:
		url += fmt.Sprint("?tokens=", a.cost())
	case meter == faultBody:
		content = sample.ToolCalls("search", a.cost())
	case meter.countsSlots:
		url += "?slot=" + a.String()
	}
	outgoing, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(content))
	if err != nil {
		return 0, nil, err
	}
	outgoing.Header.Set("Authorization", "Bearer "+a.token)
	incoming, err := rig.client.Do(outgoing)
	if err != nil {
		return 0, nil, err
	}
	defer incoming.Body.Close()
	body, err = io.ReadAll(incoming.Body)
	return incoming.StatusCode, body, err
}

func faultRefusalOf(body []byte) faultOutcome {
	var problem struct {
		Reason string `json:"reason"`
	}
	if err := json.Unmarshal(body, &problem); err != nil {
		return faultFailed
	}
	switch problem.Reason {
	case "over_limit":
		return faultOverLimit
	case "too_many_in_flight":
		return faultNoSlot
	case "store_unavailable":
		return faultNoStore
	default:
		return faultFailed
	}
}
