package generate

import (
	"slices"

	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/proto"
)

// filter describes one HTTP filter of the chain.
type filter struct {
	name string
	// note says what the filter is for. It is printed above the filter.
	note string
	// when is nil for a filter that every chain has.
	when   func(generator) bool
	config func(generator) proto.Message
}

// frontFilters are the first part of the chain, in the order in which a request meets them.
// The operator's own authentication, if there is any, goes between them and backFilters.
var frontFilters = []filter{
	{
		// Lets a page read a refusal, to which it can add headers only from the front.
		name:   corsFilterName,
		when:   generator.needsCORSFilter,
		config: generator.corsFilter,
	},
	{
		// It acts last and stands here, because Envoy runs it only for requests that got as far as it.
		name:   "envoy-rls.settle",
		note:   "At a stream's end: releases a lease, and makes the charges that depend on the response.",
		config: generator.settleFilter,
	},
	{
		name:   "envoy-rls.peer",
		note:   "Notes the direct peer's address, which no header can change.",
		when:   generator.usesDirectPeer,
		config: generator.peerFilter,
	},
	{
		name:   "envoy-rls.guard",
		note:   "Refuses credentials from an address that has spent its anonymous budget.",
		when:   generator.hasGuard,
		config: generator.guardFilter,
	},
	{
		name:   "envoy-rls.verify",
		note:   "Puts a valid JWT's claims in metadata, and rejects nothing.",
		when:   generator.verifiesJWTs,
		config: generator.verifyFilter,
	},
}

// backFilters are the rest of the chain, up to the router.
var backFilters = []filter{
	{
		name:   "envoy-rls.facts",
		note:   "Turns claims into text. A filter of your own that authenticates goes just before this one.",
		config: generator.factsFilter,
	},
	{
		name:   "envoy-rls.limit",
		note:   "The decision. A token that failed counts as anonymous here.",
		config: generator.limitFilter,
	},
	{
		name:   "envoy-rls.enforce",
		note:   "Rejects what looks like a JWT and did not verify. Other credentials pass on.",
		when:   generator.rejectsInvalidJWTs,
		config: generator.rejectFilter,
	},
	{
		name:   "envoy-rls.upload",
		note:   "Moves a request whose body will be read to a route that limits how long Envoy holds it.",
		when:   generator.hasUploadRoutes,
		config: generator.uploadFilter,
	},
	{
		name:   "envoy-rls.body",
		note:   "Runs only when the decision asks: counts what is in the body, and answers the usage route.",
		config: generator.bodyFilter,
	},
	{
		name:   "envoy-rls.uploaded",
		note:   "Moves it back, so that its response may take as long as any other.",
		when:   generator.hasUploadRoutes,
		config: generator.uploadedFilter,
	},
	{
		name:   "envoy-rls.costs",
		note:   "Keeps the response headers that carry a cost, for settle.",
		when:   generator.chargesByHeader,
		config: generator.costsFilter,
	},
}

var allFilters = slices.Concat(frontFilters, backFilters)

// httpFilters builds those of the filters that this chain needs.
func (g generator) httpFilters(filters []filter) []*hcmv3.HttpFilter {
	var built []*hcmv3.HttpFilter
	for _, f := range filters {
		if f.when == nil || f.when(g) {
			built = append(built, httpFilter(f.name, f.config(g)))
		}
	}
	return built
}

func httpFilter(name string, config proto.Message) *hcmv3.HttpFilter {
	return &hcmv3.HttpFilter{
		Name:       name,
		ConfigType: &hcmv3.HttpFilter_TypedConfig{TypedConfig: typedConfig(config)},
	}
}

// filterNote is empty for a name that is no filter's.
func filterNote(name string) string {
	for _, f := range allFilters {
		if f.name == name {
			return f.note
		}
	}
	return ""
}
