package generate

import (
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/proto"

	"envoy-rls/descriptors"
	"envoy-rls/envoy/chain"
)

const (
	// celStatus is the response's status, such as 200.
	celStatus = "response.code"

	// celRejectedBeforeLimit is true for a 401 or 403 that came before the limit filter was answered, such as one
	// from the operator's own filter. Nothing has been charged for that request yet.
	celRejectedBeforeLimit = "(response.code == 401 || response.code == 403) && " +
		"!('" + chain.KeyDecided + "' in metadata.filter_metadata['" + chain.TicketNamespace + "'])"
)

// settleFilter makes no call for a request without a ticket, because each of its descriptors requires one.
func (g generator) settleFilter() proto.Message {
	release := atStreamEnd(chain.KeyReleaseTicket, stageEntry(chain.StageRelease))
	charge := atStreamEnd(chain.KeyChargeTicket, stageEntry(chain.StageCharge))
	charge.Actions = append(charge.Actions, g.outcomeEntries()...)

	config := g.rateLimitFilter("settle", release, charge)
	if g.hasGuard() {
		rejected := atStreamEnd(chain.KeyGuardTicket, stageEntryIf(chain.StageRejected, celRejectedBeforeLimit))
		config.RateLimits = append(config.RateLimits, rejected)
	}
	return config
}

// atStreamEnd is a descriptor that sends back the ticket under ticketKey, if the request has one.
func atStreamEnd(ticketKey string, stage *entryAction) *routev3.RateLimit {
	ticket := metadataEntry(ticketKey, orNoDescriptor, chain.TicketNamespace, ticketKey)
	return &routev3.RateLimit{
		ApplyOnStreamDone: true,
		Actions:           []*entryAction{ticket, stage},
	}
}

// outcomeEntries are the response's status and its costs.
func (g generator) outcomeEntries() []*entryAction {
	entries := []*entryAction{celEntry(chain.EntryStatus, orNoEntry, celStatus)}
	for _, source := range g.Chain.CostSources {
		entries = append(entries, costEntry(source))
	}
	return entries
}

func costEntry(source descriptors.CostSource) *entryAction {
	entry := source.Entry()
	if source.Header != "" {
		// The costs filter has put the header there.
		return metadataEntry(entry, orNoEntry, ownNamespace, entry)
	}
	// Metadata holds numbers as doubles, which Envoy prints with six digits: 1234567 would be 1.23457e+06.
	wholeCost := "int(" + celMetadata(source.Metadata.Namespace, source.Metadata.Key) + ")"
	return celEntry(entry, orNoEntry, wholeCost)
}
