package generate

import (
	"fmt"
	"slices"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	corsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/cors/v3"
	extauthzv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_authz/v3"
	headermetadatav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/header_to_metadata/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"

	"envoy-rls/descriptors"
	"envoy-rls/envoy/chain"
)

// The names of the filters.
const (
	filterSettle  = "envoy-rls.settle"
	filterPeer    = "envoy-rls.peer"
	filterGuard   = "envoy-rls.guard"
	filterVerify  = "envoy-rls.verify"
	filterFacts   = "envoy-rls.facts"
	filterLimit   = "envoy-rls.limit"
	filterEnforce = "envoy-rls.enforce"
	filterBody    = "envoy-rls.body"
	filterCosts   = "envoy-rls.costs"

	filterUpload   = "envoy-rls.upload"
	filterUploaded = "envoy-rls.uploaded"

	filterCORS        = "envoy.filters.http.cors"
	filterRouter      = "envoy.filters.http.router"
	connectionManager = "envoy.filters.network.http_connection_manager"
)

// The namespaces of dynamic metadata.
const (
	claimsNamespace = "envoy.filters.http.jwt_authn"
	bodyNamespace   = "envoy.filters.http.ext_authz"
	ownNamespace    = "envoy-rls"
)

// filterNotes stand above the filters in the output.
var filterNotes = map[string]string{
	filterSettle:  "At a stream's end: releases a lease, and makes the charges that depend on the response.",
	filterPeer:    "Notes the direct peer's address, which no header can change.",
	filterGuard:   "Refuses credentials from an address that has spent its anonymous budget.",
	filterVerify:  "Puts a valid JWT's claims in metadata, and rejects nothing.",
	filterFacts:   "Turns claims into text. A filter of your own that authenticates goes just before this one.",
	filterLimit:   "The decision. A token that failed counts as anonymous here.",
	filterEnforce: "Rejects what looks like a JWT and did not verify. Other credentials pass on.",
	filterBody:    "Runs only when the decision asks: counts what is in the body, and answers the usage route.",
	filterCosts:   "Keeps the response headers that carry a cost, for settle.",

	filterUpload:   "Moves a request whose body will be read to a route that limits how long Envoy holds it.",
	filterUploaded: "Moves it back, so that its response may take as long as any other.",
}

// filters returns the chain in two parts. The operator's own authentication goes between them.
func (o Options) filters() (front, back []*hcmv3.HttpFilter) {
	identity := o.Chain.Identity
	add := func(part *[]*hcmv3.HttpFilter, name string, config proto.Message) {
		*part = append(*part, httpFilter(name, config))
	}
	add(&front, filterSettle, o.settle())
	if identity.IP == (descriptors.IPSource{}) {
		add(&front, filterPeer, peerFact())
	}
	if o.Chain.Guard {
		add(&front, filterGuard, o.guard())
	}
	if len(identity.Issuers) > 0 {
		add(&front, filterVerify, o.verify())
	}
	add(&back, filterFacts, o.claimFacts())
	add(&back, filterLimit, o.limit())
	if len(identity.Issuers) > 0 && identity.RejectInvalid {
		add(&back, filterEnforce, o.enforce())
	}
	add(&back, filterBody, o.body())
	if slices.ContainsFunc(o.Chain.CostSources, func(source descriptors.CostSource) bool { return source.Header != "" }) {
		add(&back, filterCosts, o.costHeaders())
	}
	return front, back
}

func httpFilter(name string, config proto.Message) *hcmv3.HttpFilter {
	return &hcmv3.HttpFilter{Name: name, ConfigType: &hcmv3.HttpFilter_TypedConfig{TypedConfig: pack(config)}}
}

// pack fails only on invalid UTF-8, which neither a policy nor a checked option can hold.
func pack(message proto.Message) *anypb.Any {
	packed, err := anypb.New(message)
	if err != nil {
		panic(err)
	}
	return packed
}

// bodyCallTimeout leaves a large body time to wait for its turn in the service.
const bodyCallTimeout = 30 * time.Second

// body fails closed. It runs only once limit has answered, so an outage of the service still fails open.
func (o Options) body() *extauthzv3.ExtAuthz {
	service := grpcService(bodyCluster, bodyCallTimeout)
	service.Timeout = durationpb.New(bodyCallTimeout)
	lane := metadataFormat([]string{chain.TicketNamespace, chain.KeyLane})
	service.InitialMetadata = append(service.InitialMetadata,
		&corev3.HeaderValue{Key: chain.HeaderMaxBody, Value: fmt.Sprint(o.maxBody())},
		&corev3.HeaderValue{Key: chain.HeaderSize, Value: "%BYTES_RECEIVED%"},
		&corev3.HeaderValue{Key: chain.HeaderLane, Value: lane})
	return &extauthzv3.ExtAuthz{
		StatPrefix:                "body",
		TransportApiVersion:       corev3.ApiVersion_V3,
		Services:                  &extauthzv3.ExtAuthz_GrpcService{GrpcService: service},
		StatusOnError:             &typev3.HttpStatus{Code: typev3.StatusCode_ServiceUnavailable},
		FilterEnabledMetadata:     metadataIsTrue(chain.TicketNamespace, chain.KeyBody),
		MetadataContextNamespaces: []string{chain.TicketNamespace},
		WithRequestBody:           &extauthzv3.BufferSettings{MaxRequestBytes: max(o.maxBody(), leastBodyCap), PackAsBytes: true},
		EncodeRawHeaders:          true,
		AllowedHeaders: &matcherv3.ListStringMatcher{
			Patterns: exactly(o.bodyHeaders()...),
		},
	}
}

func (o Options) bodyHeaders() []string {
	names := []string{"content-type", "content-encoding", "upgrade", "x-envoy-auth-partial-body"}
	for _, source := range o.Chain.BodyHeaders {
		names = append(names, source.Header)
	}
	return names
}

func exactly(texts ...string) (matchers []*matcherv3.StringMatcher) {
	for _, text := range texts {
		matchers = append(matchers, &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_Exact{Exact: text}})
	}
	return matchers
}

func (o Options) costHeaders() *headermetadatav3.Config {
	config := &headermetadatav3.Config{}
	for _, source := range o.Chain.CostSources {
		if source.Header != "" {
			config.ResponseRules = append(config.ResponseRules, &headermetadatav3.Config_Rule{
				Header:          source.Header,
				OnHeaderPresent: &headermetadatav3.Config_KeyValuePair{MetadataNamespace: ownNamespace, Key: source.Entry()},
			})
		}
	}
	return config
}

// corsPolicy is for a virtual host. It lets pages of the origins read a refusal.
func (o Options) corsPolicy() map[string]*anypb.Any {
	if len(o.CORSOrigins) == 0 {
		return nil
	}
	return map[string]*anypb.Any{filterCORS: pack(&corsv3.CorsPolicy{
		AllowOriginStringMatch: exactly(o.CORSOrigins...),
		AllowMethods:           "GET, HEAD, POST, PUT, PATCH, DELETE",
		AllowHeaders:           "*",
		ExposeHeaders:          "RateLimit-Limit, RateLimit-Remaining, RateLimit-Reset, Retry-After, WWW-Authenticate, Mcp-Session-Id",
		MaxAge:                 "600",
	})}
}

// wholeChain is for an Envoy that has no CORS filter of its own.
func (o Options) wholeChain() []*hcmv3.HttpFilter {
	front, back := o.filters()
	if len(o.CORSOrigins) > 0 {
		front = slices.Insert(front, 0, httpFilter(filterCORS, &corsv3.Cors{}))
	}
	return append(front, back...)
}
