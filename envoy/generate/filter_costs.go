package generate

import (
	"slices"

	headermetadatav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/header_to_metadata/v3"
	"google.golang.org/protobuf/proto"

	"envoy-rls/descriptors"
)

func (g generator) chargesByHeader() bool {
	isHeader := func(source descriptors.CostSource) bool { return source.Header != "" }
	return slices.ContainsFunc(g.Chain.CostSources, isHeader)
}

// costsFilter copies each header with a cost to ownNamespace, under the name of its entry.
func (g generator) costsFilter() proto.Message {
	config := &headermetadatav3.Config{}
	for _, source := range g.Chain.CostSources {
		if source.Header == "" {
			continue
		}
		place := &headermetadatav3.Config_KeyValuePair{MetadataNamespace: ownNamespace, Key: source.Entry()}
		rule := &headermetadatav3.Config_Rule{Header: source.Header, OnHeaderPresent: place}
		config.ResponseRules = append(config.ResponseRules, rule)
	}
	return config
}
