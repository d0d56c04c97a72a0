package generate

import (
	"fmt"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	ratelimitconfigv3 "github.com/envoyproxy/go-control-plane/envoy/config/ratelimit/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ratelimit/v3"
	exprv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/rate_limit_descriptors/expr/v3"
	metadatav3 "github.com/envoyproxy/go-control-plane/envoy/type/metadata/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/durationpb"

	"envoy-rls/descriptors"
	"envoy-rls/envoy/chain"
)

// callTimeout is far above Envoy's 20 ms. A call that times out lets its request through, and in a flood many would.
const callTimeout = 5 * time.Second

const hasAuthorization = "'authorization' in request.headers"

type action = routev3.RateLimit_Action

// Whether an action without a value leaves out its entry, or drops its whole descriptor.
const optional, required = true, false

func (o Options) rateLimit(statPrefix string, descriptors ...*routev3.RateLimit) *ratelimitv3.RateLimit {
	return &ratelimitv3.RateLimit{
		Domain: o.Chain.Domain, StatPrefix: statPrefix, Timeout: durationpb.New(callTimeout), RateLimits: descriptors,
		RateLimitService: &ratelimitconfigv3.RateLimitServiceConfig{
			TransportApiVersion: corev3.ApiVersion_V3, GrpcService: grpcService(serviceCluster, callTimeout),
		},
	}
}

func (o Options) limit() *ratelimitv3.RateLimit {
	identity := o.Chain.Identity
	actions := append([]*action{constant(chain.EntryChain, o.Chain.Fingerprint())}, o.requestActions()...)
	for _, claim := range identity.Claims {
		actions = append(actions, fact(claim.Entry))
	}
	for _, source := range identity.Headers {
		actions = append(actions, header(source.Entry, source.Header))
	}
	main := &routev3.RateLimit{Actions: actions}
	config := o.rateLimit("limit", main)
	if len(identity.Issuers) > 0 {
		main.Actions = append(main.Actions, metadata(chain.EntryAuthError, optional, claimsNamespace, failureKey, "message"),
			expression(descriptors.EntryHasAuthorization, optional, hasAuthorization))
		config.RateLimits = append(config.RateLimits, oddAuthorization())
	}
	config.RateLimitedAsResourceExhausted = true
	if o.FailClosed {
		config.FailureModeDeny, config.StatusOnError = true, &typev3.HttpStatus{Code: typev3.StatusCode_ServiceUnavailable}
	}
	return config
}

// guard always fails open, since limit follows.
func (o Options) guard() *ratelimitv3.RateLimit {
	hasCredential := hasAuthorization + " || request.query.contains('" + descriptors.TokenParameter + "=')"
	if o.Chain.Identity.Metadata.Namespace != "" {
		// The operator's own filter may find a credential anywhere, and only a preflight is sure to have none.
		hasCredential = hasAuthorization + " || request.method != 'OPTIONS'"
	}
	actions := append([]*action{stageIf(chain.StageGuard, hasCredential)}, o.requestActions()...)
	config := o.rateLimit("guard", &routev3.RateLimit{Actions: actions})
	config.RateLimitedAsResourceExhausted = true
	return config
}

// settle makes no call for a request without a ticket, because each descriptor requires one.
func (o Options) settle() *ratelimitv3.RateLimit {
	atEnd := func(stage *action, ticket string, more ...*action) *routev3.RateLimit {
		return &routev3.RateLimit{
			ApplyOnStreamDone: true, Actions: append([]*action{metadata(ticket, required, chain.TicketNamespace, ticket), stage}, more...),
		}
	}
	outcome := []*action{expression(chain.EntryStatus, optional, "response.code")}
	for _, source := range o.Chain.CostSources {
		if source.Header != "" {
			outcome = append(outcome, metadata(source.Entry(), optional, ownNamespace, source.Entry()))
		} else {
			// As a double it would be printed with six digits.
			text := fmt.Sprintf("int(metadata.filter_metadata['%s']['%s'])", source.Metadata.Namespace, source.Metadata.Key)
			outcome = append(outcome, expression(source.Entry(), optional, text))
		}
	}
	config := o.rateLimit("settle",
		atEnd(constant(chain.EntryStage, string(chain.StageRelease)), chain.KeyLease),
		atEnd(constant(chain.EntryStage, string(chain.StageCharge)), chain.KeyCharge, outcome...))
	if o.Chain.Guard {
		rejected := fmt.Sprintf("(response.code == 401 || response.code == 403) && !('%s' in metadata.filter_metadata['%s'])",
			chain.KeyDecided, chain.TicketNamespace)
		config.RateLimits = append(config.RateLimits, atEnd(stageIf(chain.StageRejected, rejected), chain.KeyGuarded))
	}
	return config
}

func (o Options) requestActions() []*action {
	class := metadata(descriptors.EntryRouteClass, optional, ownNamespace, descriptors.EntryRouteClass)
	class.GetMetadata().Source = routev3.RateLimit_Action_MetaData_ROUTE_ENTRY
	address := fact(descriptors.EntryRemoteAddress)
	if source := o.Chain.Identity.IP; source.Header != "" {
		// Unlike the request_headers action, this joins a repeated header, and so shows it for what it is.
		address = expression(descriptors.EntryForwardedIP, optional, fmt.Sprintf("request.headers['%s']", source.Header))
	} else if source.Resolved {
		address = expression(descriptors.EntryRemoteAddress, optional, "source.address")
	}
	return []*action{
		class, header(descriptors.EntryHost, ":authority"), header(descriptors.EntryMethod, ":method"), header(descriptors.EntryPath, ":path"), address,
	}
}

func constant(entry, value string) *action {
	return &action{ActionSpecifier: &routev3.RateLimit_Action_GenericKey_{
		GenericKey: &routev3.RateLimit_Action_GenericKey{DescriptorKey: entry, DescriptorValue: value},
	}}
}

func header(entry, name string) *action {
	return &action{ActionSpecifier: &routev3.RateLimit_Action_RequestHeaders_{
		RequestHeaders: &routev3.RateLimit_Action_RequestHeaders{DescriptorKey: entry, HeaderName: name, SkipIfAbsent: true},
	}}
}

func metadata(entry string, isOptional bool, namespace string, path ...string) *action {
	key := &metadatav3.MetadataKey{Key: namespace}
	for _, name := range path {
		key.Path = append(key.Path, &metadatav3.MetadataKey_PathSegment{Segment: &metadatav3.MetadataKey_PathSegment_Key{Key: name}})
	}
	return &action{ActionSpecifier: &routev3.RateLimit_Action_Metadata{
		Metadata: &routev3.RateLimit_Action_MetaData{DescriptorKey: entry, MetadataKey: key, SkipIfAbsent: isOptional},
	}}
}

func expression(entry string, isOptional bool, text string) *action {
	return &action{ActionSpecifier: &routev3.RateLimit_Action_Extension{Extension: &corev3.TypedExtensionConfig{
		Name:        "envoy.rate_limit_descriptors.expr",
		TypedConfig: pack(&exprv3.Descriptor{DescriptorKey: entry, SkipIfError: isOptional, ExprSpecifier: &exprv3.Descriptor_Text{Text: text}}),
	}}}
}

func fact(entry string) *action {
	return expression(entry, optional, fmt.Sprintf("filter_state['%s']", factKey(entry)))
}

// stageIf drops its descriptor unless the condition holds, by way of a look-up that fails.
func stageIf(stage chain.Stage, condition string) *action {
	return expression(chain.EntryStage, required, fmt.Sprintf("%s ? '%s' : metadata.filter_metadata['none'].none", condition, stage))
}
