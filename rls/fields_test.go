package rls

import (
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"envoy-rls/rls/wire"
	"envoy-rls/test/testbed"
)

func TestFieldNumbersAreThoseOfTheGeneratedCode(t *testing.T) {
	const (
		inRequest    = "envoy.service.ratelimit.v3.RateLimitRequest."
		inDescriptor = "envoy.extensions.common.ratelimit.v3.RateLimitDescriptor."
		inResponse   = "envoy.service.ratelimit.v3.RateLimitResponse."
		inHeader     = "envoy.config.core.v3.HeaderValue."
		inProtobuf   = "google.protobuf."
	)
	for _, c := range []struct {
		ours  wire.Number
		field protoreflect.FullName
	}{
		{ours: requestDomain, field: inRequest + "domain"},
		{ours: requestDescriptors, field: inRequest + "descriptors"},
		{ours: requestCost, field: inRequest + "hits_addend"},
		{ours: descriptorEntries, field: inDescriptor + "entries"},
		{ours: descriptorOverride, field: inDescriptor + "limit"},
		{ours: descriptorCost, field: inDescriptor + "hits_addend"},
		{ours: descriptorIsRefund, field: inDescriptor + "is_negative_hits"},
		{ours: entryKey, field: inDescriptor + "Entry.key"},
		{ours: entryValue, field: inDescriptor + "Entry.value"},
		{ours: overrideRequests, field: inDescriptor + "RateLimitOverride.requests_per_unit"},
		{ours: overrideUnit, field: inDescriptor + "RateLimitOverride.unit"},
		{ours: overrideMultiplier, field: inDescriptor + "RateLimitOverride.unit_multiplier"},

		{ours: responseCode, field: inResponse + "overall_code"},
		{ours: responseStatuses, field: inResponse + "statuses"},
		{ours: responseHeaders, field: inResponse + "response_headers_to_add"},
		{ours: responseBody, field: inResponse + "raw_body"},
		{ours: responseMetadata, field: inResponse + "dynamic_metadata"},
		{ours: statusCode, field: inResponse + "DescriptorStatus.code"},
		{ours: statusLimit, field: inResponse + "DescriptorStatus.current_limit"},
		{ours: statusRemaining, field: inResponse + "DescriptorStatus.limit_remaining"},
		{ours: statusReset, field: inResponse + "DescriptorStatus.duration_until_reset"},
		{ours: limitRequests, field: inResponse + "RateLimit.requests_per_unit"},
		{ours: limitUnit, field: inResponse + "RateLimit.unit"},
		{ours: limitName, field: inResponse + "RateLimit.name"},
		{ours: limitMultiplier, field: inResponse + "RateLimit.unit_multiplier"},

		{ours: wire.MapKey, field: inProtobuf + "Struct.FieldsEntry.key"},
		{ours: wire.MapValue, field: inProtobuf + "Struct.FieldsEntry.value"},
		{ours: wire.WrappedValue, field: inProtobuf + "UInt32Value.value"},
		{ours: wire.WrappedValue, field: inProtobuf + "UInt64Value.value"},
		{ours: wire.DurationSeconds, field: inProtobuf + "Duration.seconds"},
		{ours: wire.StructFields, field: inProtobuf + "Struct.fields"},
		{ours: wire.ValueString, field: inProtobuf + "Value.string_value"},
		{ours: wire.ValueBool, field: inProtobuf + "Value.bool_value"},
		{ours: wire.HeaderKey, field: inHeader + "key"},
		{ours: wire.HeaderValue, field: inHeader + "value"},
		{ours: wire.HeaderRawValue, field: inHeader + "raw_value"},
	} {
		generated, err := protoregistry.GlobalFiles.FindDescriptorByName(c.field)
		testbed.NoError(t, err)
		testbed.Equal(t, string(c.field), c.ours, generated.(protoreflect.FieldDescriptor).Number())
	}
}
