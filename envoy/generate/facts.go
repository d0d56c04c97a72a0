package generate

import (
	"slices"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	filterstatev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/common/set_filter_state/v3"
	setstatev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/set_filter_state/v3"
	"google.golang.org/protobuf/types/known/structpb"

	"envoy-rls/descriptors"
	"envoy-rls/jwtclaims"
)

const directPeerFormat = "%DOWNSTREAM_DIRECT_REMOTE_ADDRESS_WITHOUT_PORT%"

// Facts go through filter state, because the metadata action reads only strings and CEL rounds numbers.
func factKey(entry string) string { return ownNamespace + "." + entry }

func setFact(entry, format string) *filterstatev3.FilterStateValue {
	return &filterstatev3.FilterStateValue{
		Key: &filterstatev3.FilterStateValue_ObjectKey{ObjectKey: factKey(entry)}, FactoryKey: "envoy.string", SkipIfEmpty: true,
		Value: &filterstatev3.FilterStateValue_FormatString{FormatString: &corev3.SubstitutionFormatString{
			OmitEmptyValues: true, Format: &corev3.SubstitutionFormatString_TextFormatSource{TextFormatSource: inline(format)},
		}},
	}
}

func inline(text string) *corev3.DataSource {
	return &corev3.DataSource{Specifier: &corev3.DataSource_InlineString{InlineString: text}}
}

// peerFact holds whatever the connection manager is set to trust, as on a sidecar that trusts X-Forwarded-For.
func peerFact() *setstatev3.Config {
	return &setstatev3.Config{OnRequestHeaders: []*filterstatev3.FilterStateValue{
		setFact(descriptors.EntryRemoteAddress, directPeerFormat),
	}}
}

// claimFacts sets each entry from its last choice to its first, since a later value overwrites an earlier.
func (o Options) claimFacts() *setstatev3.Config {
	places := [][]string{{claimsNamespace, payloadKey}}
	if own := o.Chain.Identity.Metadata; own.Key != "" {
		places = append(places, []string{own.Namespace, own.Key})
	} else if own.Namespace != "" {
		places = append(places, []string{own.Namespace})
	}
	config := &setstatev3.Config{}
	for _, place := range slices.Backward(places) {
		for _, claim := range o.Chain.Identity.Claims {
			for _, path := range slices.Backward(claim.Paths) {
				config.OnRequestHeaders = append(config.OnRequestHeaders, setClaim(claim, slices.Concat(place, path))...)
			}
		}
	}
	return config
}

func metadataFormat(path []string) string {
	return "%DYNAMIC_METADATA(" + strings.Join(path, ":") + ")%"
}

func setClaim(source jwtclaims.Source, path []string) []*filterstatev3.FilterStateValue {
	entry := source.Entry
	if !source.IsWrapped() {
		return []*filterstatev3.FilterStateValue{setFact(entry, metadataFormat(path))}
	}
	// That command cannot spell a colon, which a claim named by a URL has. CEL can, and keeps lists and numbers
	// whole only inside JSON. The JSON is never empty, so it is copied only when the claim is there.
	const scratch = "scratch"
	claim := "metadata.filter_metadata['" + strings.Join(path, "']['") + "']"
	wrapped := setFact(scratch, "")
	wrapped.GetFormatString().Format = &corev3.SubstitutionFormatString_JsonFormat{JsonFormat: &structpb.Struct{
		Fields: map[string]*structpb.Value{jwtclaims.WrapperKey: structpb.NewStringValue("%TYPED_CEL(" + claim + ")%")},
	}}
	wrapped.GetFormatString().OmitEmptyValues = false
	return []*filterstatev3.FilterStateValue{wrapped, setFact(entry, "%CEL("+claim+" in [null, ''] ? '' : filter_state['"+factKey(scratch)+"'])%")}
}
