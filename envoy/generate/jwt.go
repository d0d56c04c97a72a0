package generate

import (
	"strconv"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	jwtv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/jwt_authn/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"

	"envoy-rls/descriptors"
	"envoy-rls/jwtclaims"
)

const (
	// payloadKey is also where Istio's RequestAuthentication puts claims.
	payloadKey = "payload"
	failureKey = "failure"
)

func providerName(i int) string { return "issuer-" + strconv.Itoa(i+1) }

func (o Options) providers() (providers map[string]*jwtv3.JwtProvider, choices []*jwtv3.JwtRequirement) {
	providers = map[string]*jwtv3.JwtProvider{}
	for i, issuer := range o.Chain.Identity.Issuers {
		provider := &jwtv3.JwtProvider{
			Issuer: issuer.Name, Audiences: issuer.Audiences, Forward: true, JwtCacheConfig: &jwtv3.JwtCacheConfig{JwtCacheSize: 10000},
			// The token is what follows a space, since servers take a scheme in any letter case.
			FromHeaders: []*jwtv3.JwtHeader{{Name: "authorization", ValuePrefix: " "}},
			FromParams:  []string{descriptors.TokenParameter},
		}
		if issuer.KeysFile != "" {
			provider.JwksSourceSpecifier = &jwtv3.JwtProvider_LocalJwks{LocalJwks: file(issuer.KeysFile)}
		} else {
			provider.JwksSourceSpecifier = &jwtv3.JwtProvider_RemoteJwks{RemoteJwks: &jwtv3.RemoteJwks{
				HttpUri: &corev3.HttpUri{
					Uri: issuer.KeysURL, Timeout: durationpb.New(5 * time.Second), HttpUpstreamType: &corev3.HttpUri_Cluster{Cluster: keysCluster(i)},
				},
				CacheDuration: durationpb.New(5 * time.Minute),
				AsyncFetch:    &jwtv3.JwksAsyncFetch{},
			}}
		}
		providers[providerName(i)] = provider
		choices = append(choices, &jwtv3.JwtRequirement{RequiresType: &jwtv3.JwtRequirement_ProviderName{ProviderName: providerName(i)}})
	}
	return providers, choices
}

func (o Options) verify() *jwtv3.JwtAuthentication {
	providers, choices := o.providers()
	for _, provider := range providers {
		provider.PayloadInMetadata, provider.FailedStatusInMetadata = payloadKey, failureKey
	}
	// Beside the providers, since by itself this requirement would bypass their caches.
	lenient := &jwtv3.JwtRequirement{RequiresType: &jwtv3.JwtRequirement_AllowMissingOrFailed{AllowMissingOrFailed: &emptypb.Empty{}}}
	return &jwtv3.JwtAuthentication{Providers: providers, Rules: []*jwtv3.RequirementRule{rule(nil, nil, append(choices, lenient))}}
}

func (o Options) enforce() *jwtv3.JwtAuthentication {
	providers, choices := o.providers()
	shape := containing(jwtclaims.Shape)
	inQuery := []*routev3.QueryParameterMatcher{
		{Name: descriptors.TokenParameter, QueryParameterMatchSpecifier: &routev3.QueryParameterMatcher_StringMatch{StringMatch: shape}},
	}
	return &jwtv3.JwtAuthentication{Providers: providers, Rules: []*jwtv3.RequirementRule{rule(authorization(shape), nil, choices), rule(nil, inQuery, choices)}}
}

func containing(pattern string) *matcherv3.StringMatcher {
	return &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_SafeRegex{SafeRegex: &matcherv3.RegexMatcher{Regex: ".*" + pattern + ".*"}}}
}

func authorization(value *matcherv3.StringMatcher) []*routev3.HeaderMatcher {
	return []*routev3.HeaderMatcher{{Name: "authorization", HeaderMatchSpecifier: &routev3.HeaderMatcher_StringMatch{StringMatch: value}}}
}

// oddAuthorization gives a descriptor only when more words follow a JWT.
func oddAuthorization() *routev3.RateLimit {
	return &routev3.RateLimit{Actions: []*action{{ActionSpecifier: &routev3.RateLimit_Action_HeaderValueMatch_{
		HeaderValueMatch: &routev3.RateLimit_Action_HeaderValueMatch{
			DescriptorKey: descriptors.EntryOddAuthorization, DescriptorValue: "true", Headers: authorization(containing(jwtclaims.Shape + `[\w=-]*[^\w=.-]`)),
		},
	}}}}
}

func rule(headers []*routev3.HeaderMatcher, query []*routev3.QueryParameterMatcher, choices []*jwtv3.JwtRequirement) *jwtv3.RequirementRule {
	requirement := choices[0]
	if len(choices) > 1 {
		requirement = &jwtv3.JwtRequirement{RequiresType: &jwtv3.JwtRequirement_RequiresAny{RequiresAny: &jwtv3.JwtRequirementOrList{Requirements: choices}}}
	}
	return &jwtv3.RequirementRule{
		Match:           &routev3.RouteMatch{PathSpecifier: &routev3.RouteMatch_Prefix{Prefix: "/"}, Headers: headers, QueryParameters: query},
		RequirementType: &jwtv3.RequirementRule_Requires{Requires: requirement},
	}
}
