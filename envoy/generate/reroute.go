package generate

import (
	"fmt"

	xdscorev3 "github.com/cncf/xds/go/xds/core/v3"
	xdsmatcherv3 "github.com/cncf/xds/go/xds/type/matcher/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	matchingv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/matching/v3"
	actionv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/common/matcher/action/v3"
	luav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/lua/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	inputsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/matching/common_inputs/network/v3"
	metadatamatcherv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/matching/input_matchers/metadata/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/proto"

	"envoy-rls/envoy/chain"
)

// This file moves a request to the routes for uploads just before the body filter, and back just after it.

// uploadingKey is true in our own metadata while Envoy holds the request's body.
const uploadingKey = "uploading"

// Envoy 1.36 has no plainer filter that chooses the route again.
const rerouteScript = `function envoy_on_request(request) ` +
	`request:streamInfo():dynamicMetadata():set('%s', '%s', %t) request:clearRouteCache() end`

func withUploadRouting(chain []*hcmv3.HttpFilter) []*hcmv3.HttpFilter {
	var routed []*hcmv3.HttpFilter
	for _, filter := range chain {
		if filter.GetName() == filterBody {
			routed = append(routed, reroute(filterUpload, true), filter, reroute(filterUploaded, false))
		} else {
			routed = append(routed, filter)
		}
	}
	return routed
}

func reroute(name string, uploading bool) *hcmv3.HttpFilter {
	script := &luav3.Lua{DefaultSourceCode: inline(fmt.Sprintf(rerouteScript, ownNamespace, uploadingKey, uploading))}
	return httpFilter(name, &matchingv3.ExtensionWithMatcher{
		XdsMatcher:      skipUnlessBodyIsRead(),
		ExtensionConfig: &corev3.TypedExtensionConfig{Name: "envoy.filters.http.lua", TypedConfig: pack(script)},
	})
}

// skipUnlessBodyIsRead spares all other requests the cost of a script.
func skipUnlessBodyIsRead() *xdsmatcherv3.Matcher {
	type predicate = xdsmatcherv3.Matcher_MatcherList_Predicate
	bodyKey := &inputsv3.DynamicMetadataInput_PathSegment_Key{Key: chain.KeyBody}
	bodyIsRead := &predicate{MatchType: &xdsmatcherv3.Matcher_MatcherList_Predicate_SinglePredicate_{
		SinglePredicate: &xdsmatcherv3.Matcher_MatcherList_Predicate_SinglePredicate{
			Input: matcherExtension("body", &inputsv3.DynamicMetadataInput{
				Filter: chain.TicketNamespace,
				Path:   []*inputsv3.DynamicMetadataInput_PathSegment{{Segment: bodyKey}},
			}),
			Matcher: &xdsmatcherv3.Matcher_MatcherList_Predicate_SinglePredicate_CustomMatch{
				CustomMatch: matcherExtension("is-true", &metadatamatcherv3.Metadata{Value: isTrue()}),
			},
		},
	}}
	skip := &xdsmatcherv3.Matcher_OnMatch_Action{Action: matcherExtension("skip", &actionv3.SkipFilter{})}
	bodyIsUnread := &xdsmatcherv3.Matcher_MatcherList_Predicate_NotMatcher{NotMatcher: bodyIsRead}
	rules := []*xdsmatcherv3.Matcher_MatcherList_FieldMatcher{{
		Predicate: &predicate{MatchType: bodyIsUnread}, OnMatch: &xdsmatcherv3.Matcher_OnMatch{OnMatch: skip},
	}}
	return &xdsmatcherv3.Matcher{MatcherType: &xdsmatcherv3.Matcher_MatcherList_{
		MatcherList: &xdsmatcherv3.Matcher_MatcherList{Matchers: rules},
	}}
}

func matcherExtension(name string, config proto.Message) *xdscorev3.TypedExtensionConfig {
	return &xdscorev3.TypedExtensionConfig{Name: name, TypedConfig: pack(config)}
}

func isTrue() *matcherv3.ValueMatcher {
	return &matcherv3.ValueMatcher{MatchPattern: &matcherv3.ValueMatcher_BoolMatch{BoolMatch: true}}
}

// metadataIsTrue matches a flag in dynamic metadata.
func metadataIsTrue(namespace, key string) *matcherv3.MetadataMatcher {
	segment := &matcherv3.MetadataMatcher_PathSegment{Segment: &matcherv3.MetadataMatcher_PathSegment_Key{Key: key}}
	return &matcherv3.MetadataMatcher{
		Filter: namespace, Path: []*matcherv3.MetadataMatcher_PathSegment{segment}, Value: isTrue(),
	}
}
