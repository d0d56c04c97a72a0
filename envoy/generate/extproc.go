package generate

import (
	"fmt"
	"slices"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	extprocv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_proc/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/durationpb"

	"envoy-rls/envoy/chain"
)

// The follow and proc filters are both Envoy's ext_proc filter. This file has what they share.

const extProcName = "envoy.filters.http.ext_proc"

// extProcFilter sends these namespaces of dynamic metadata with each message.
func (g generator) extProcFilter(statPrefix string, namespaces []string) *extprocv3.ExternalProcessor {
	service := grpcService(streamCluster, callTimeout)
	service.InitialMetadata = []*corev3.HeaderValue{
		{Key: chain.HeaderMaxBody, Value: fmt.Sprint(g.maxBody())},
		{Key: chain.HeaderBodyTimeout, Value: g.bodyTimeout().String()},
	}
	var received []string
	if g.FailClosed {
		received = append(received, chain.OwnNamespace)
	}
	if g.hasAccessLog {
		isLogged := &corev3.HeaderValue{Key: chain.HeaderLog, Value: "true"}
		service.InitialMetadata = append(service.InitialMetadata, isLogged)
		received = append(received, chain.LogNamespace)
	}
	slices.Sort(namespaces)
	return &extprocv3.ExternalProcessor{
		StatPrefix:  statPrefix,
		GrpcService: service,
		// Otherwise a replica's crash would cut every response that it follows. A body that it holds fails regardless.
		FailureModeAllow:  true,
		StatusOnError:     &typev3.HttpStatus{Code: typev3.StatusCode_ServiceUnavailable},
		MessageTimeout:    durationpb.New(callTimeout),
		AllowModeOverride: true,
		// Without the trailers, Envoy 1.40 ends the stream at the response's headers.
		ProcessingMode: &extprocv3.ProcessingMode{ResponseTrailerMode: extprocv3.ProcessingMode_SEND},
		MetadataOptions: &extprocv3.MetadataOptions{
			ForwardingNamespaces: &extprocv3.MetadataOptions_MetadataNamespaces{Untyped: slices.Compact(namespaces)},
			ReceivingNamespaces:  &extprocv3.MetadataOptions_MetadataNamespaces{Untyped: received},
		},
	}
}
