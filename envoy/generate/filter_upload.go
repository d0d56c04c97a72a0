package generate

import (
	"fmt"

	xdscorev3 "github.com/cncf/xds/go/xds/core/v3"
	xdsmatcherv3 "github.com/cncf/xds/go/xds/type/matcher/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	matchingv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/matching/v3"
	actionv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/common/matcher/action/v3"
	luav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/lua/v3"
	inputsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/matching/common_inputs/network/v3"
	metadatamatcherv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/matching/input_matchers/metadata/v3"
	"google.golang.org/protobuf/proto"

	"envoy-rls/envoy/chain"
)

// The upload filter moves a request to the routes of uploads.go, and the uploaded filter moves it back.

// uploadingKey is true in ownNamespace while Envoy holds the request's body. The routes for uploads match on it.
const uploadingKey = "uploading"

// rerouteScript is Lua that sets uploadingKey to its one argument, and has Envoy choose the route again.
// Envoy 1.36 has no plainer filter that does so.
const rerouteScript = "function envoy_on_request(request) " +
	"request:streamInfo():dynamicMetadata():set('" + ownNamespace + "', '" + uploadingKey + "', %t) " +
	"request:clearRouteCache() " +
	"end"

// hasUploadRoutes is false where the routes are the operator's or Istio's.
func (g generator) hasUploadRoutes() bool { return g.output == outputBootstrap }

func (generator) uploadFilter() proto.Message {
	startUpload := fmt.Sprintf(rerouteScript, true)
	return runIfBodyIsRead(startUpload)
}

func (generator) uploadedFilter() proto.Message {
	endUpload := fmt.Sprintf(rerouteScript, false)
	return runIfBodyIsRead(endUpload)
}

// runIfBodyIsRead is a Lua filter that all other requests skip, which spares them the cost of a script.
func runIfBodyIsRead(script string) proto.Message {
	skip := &xdsmatcherv3.Matcher_OnMatch_Action{Action: matcherExtension("skip", &actionv3.SkipFilter{})}
	skipOthers := &xdsmatcherv3.Matcher_MatcherList_FieldMatcher{
		Predicate: &predicate{
			MatchType: &xdsmatcherv3.Matcher_MatcherList_Predicate_NotMatcher{NotMatcher: bodyIsRead()},
		},
		OnMatch: &xdsmatcherv3.Matcher_OnMatch{OnMatch: skip},
	}
	rules := &xdsmatcherv3.Matcher_MatcherList{Matchers: []*xdsmatcherv3.Matcher_MatcherList_FieldMatcher{skipOthers}}
	return &matchingv3.ExtensionWithMatcher{
		XdsMatcher: &xdsmatcherv3.Matcher{MatcherType: &xdsmatcherv3.Matcher_MatcherList_{MatcherList: rules}},
		ExtensionConfig: &corev3.TypedExtensionConfig{
			Name:        "envoy.filters.http.lua",
			TypedConfig: typedConfig(&luav3.Lua{DefaultSourceCode: inlineSource(script)}),
		},
	}
}

type predicate = xdsmatcherv3.Matcher_MatcherList_Predicate

// bodyIsRead holds when the service has asked for the body.
func bodyIsRead() *predicate {
	key := &inputsv3.DynamicMetadataInput_PathSegment_Key{Key: chain.KeyBody}
	input := &inputsv3.DynamicMetadataInput{
		Filter: chain.TicketNamespace,
		Path:   []*inputsv3.DynamicMetadataInput_PathSegment{{Segment: key}},
	}
	isTrue := matcherExtension("is-true", &metadatamatcherv3.Metadata{Value: matchTrue()})
	return &predicate{MatchType: &xdsmatcherv3.Matcher_MatcherList_Predicate_SinglePredicate_{
		SinglePredicate: &xdsmatcherv3.Matcher_MatcherList_Predicate_SinglePredicate{
			Input:   matcherExtension("body", input),
			Matcher: &xdsmatcherv3.Matcher_MatcherList_Predicate_SinglePredicate_CustomMatch{CustomMatch: isTrue},
		},
	}}
}

func matcherExtension(name string, config proto.Message) *xdscorev3.TypedExtensionConfig {
	return &xdscorev3.TypedExtensionConfig{Name: name, TypedConfig: typedConfig(config)}
}
