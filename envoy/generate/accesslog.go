package generate

import (
	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	filev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/file/v3"
	"google.golang.org/protobuf/types/known/structpb"

	"envoy-rls/descriptors"
	"envoy-rls/envoy/chain"
)

// accessLog has what `replay` needs, under the entries' own names. It leaves out the query and the
// entries of identity.headers, which may be credentials.
func (o Options) accessLog(path string) []*accesslogv3.AccessLog {
	if path == "" {
		return nil
	}
	formats := map[string]string{
		"start_time":                "%START_TIME(%Y-%m-%dT%H:%M:%S.%6fZ)%",
		"duration":                  "%DURATION%",
		"response_code":             "%RESPONSE_CODE%",
		"response_code_details":     "%RESPONSE_CODE_DETAILS%",
		chain.KeyBody:               metadataFormat([]string{bodyNamespace, chain.KeyBodyFacts}),
		descriptors.EntryHost:       "%REQ(:AUTHORITY)%",
		descriptors.EntryMethod:     "%REQ(:METHOD)%",
		descriptors.EntryPath:       "%PATH(NQ:PATH)%",
		descriptors.EntryRouteClass: "%METADATA(ROUTE:" + ownNamespace + ":" + descriptors.EntryRouteClass + ")%",
	}
	switch source := o.Chain.Identity.IP; {
	case source.Header != "":
		formats[descriptors.EntryForwardedIP] = "%REQ(" + source.Header + ")%"
	case source.Resolved:
		formats[descriptors.EntryRemoteAddress] = "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%"
	default:
		formats[descriptors.EntryRemoteAddress] = directPeerFormat
	}
	for _, claim := range o.Chain.Identity.Claims {
		formats[claim.Entry] = "%FILTER_STATE(" + factKey(claim.Entry) + ":PLAIN)%"
	}
	for _, source := range o.Chain.CostSources {
		if formats[source.Entry()] = "%RESP(" + source.Header + ")%"; source.Header == "" {
			formats[source.Entry()] = metadataFormat([]string{source.Metadata.Namespace, source.Metadata.Key})
		}
	}
	line := &structpb.Struct{Fields: map[string]*structpb.Value{}}
	for name, format := range formats {
		line.Fields[name] = structpb.NewStringValue(format)
	}
	return []*accesslogv3.AccessLog{{Name: "envoy.access_loggers.file", ConfigType: &accesslogv3.AccessLog_TypedConfig{
		TypedConfig: pack(&filev3.FileAccessLog{Path: path, AccessLogFormat: &filev3.FileAccessLog_LogFormat{
			LogFormat: &corev3.SubstitutionFormatString{Format: &corev3.SubstitutionFormatString_JsonFormat{JsonFormat: line}},
		}}),
	}}}
}
