package generate

import (
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	jwtv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/jwt_authn/v3"
	"google.golang.org/protobuf/proto"

	"envoy-rls/descriptors"
	"envoy-rls/jwtclaims"
)

func (g generator) rejectsInvalidJWTs() bool {
	return g.verifiesJWTs() && g.Chain.Identity.RejectInvalid
}

// rejectFilter is the one that Envoy knows as envoy-rls.enforce.
// It asks for a valid JWT only of the requests that seem to have one. It comes after the limit filter,
// so that a request is charged before it is rejected.
func (g generator) rejectFilter() proto.Message {
	hasJWT := matchContaining(jwtclaims.Shape)

	inHeader := matchAllPaths()
	inHeader.Headers = matchHeader(authorizationHeader, hasJWT)

	inQuery := matchAllPaths()
	inQuery.QueryParameters = []*routev3.QueryParameterMatcher{{
		Name:                         descriptors.TokenParameter,
		QueryParameterMatchSpecifier: &routev3.QueryParameterMatcher_StringMatch{StringMatch: hasJWT},
	}}

	issuers := g.issuerRequirements()
	return &jwtv3.JwtAuthentication{
		Providers: g.jwtProviders(),
		Rules:     []*jwtv3.RequirementRule{requireOneOf(inHeader, issuers), requireOneOf(inQuery, issuers)},
	}
}
