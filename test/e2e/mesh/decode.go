package mesh

import (
	"encoding/json"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
	networking "istio.io/api/networking/v1alpha3"
	"sigs.k8s.io/yaml"

	_ "envoy-rls/envoy/generate" // Registers the types that its output names.
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// DecodeYAML fails on an unknown field, and on whatever Envoy's own rules reject, at any depth.
func DecodeYAML(t testing.TB, text string, into proto.Message) {
	t.Helper()
	converted, err := yaml.YAMLToJSONStrict([]byte(text))
	check(t, err)
	check(t, protojson.Unmarshal(converted, into))
	validate(t, into)
}

// validate also looks inside each Any.
func validate(t testing.TB, message proto.Message) {
	t.Helper()
	check(t, protorange.Range(message.ProtoReflect(), func(path protopath.Values) error {
		if inner, ok := path.Index(-1).Value.Interface().(protoreflect.Message); ok {
			if checked, ok := inner.Interface().(interface{ ValidateAll() error }); ok {
				return checked.ValidateAll()
			}
		}
		return nil
	}))
}

func decodeEnvoyFilter(t testing.TB, text string) *networking.EnvoyFilter {
	t.Helper()
	var resource struct {
		APIVersion, Kind string
		Metadata         struct{ Name, Namespace string }
		Spec             json.RawMessage
	}
	check(t, yaml.UnmarshalStrict([]byte(text), &resource))
	var spec networking.EnvoyFilter
	check(t, protojson.Unmarshal(resource.Spec, &spec))
	if resource.APIVersion+" "+resource.Kind != "networking.istio.io/v1alpha3 EnvoyFilter" || len(spec.GetWorkloadSelector().GetLabels()) == 0 {
		t.Fatalf("not an EnvoyFilter with a selector: %.300s", text)
	}
	return &spec
}

func valueOf[M proto.Message](t testing.TB, patch *networking.EnvoyFilter_EnvoyConfigObjectPatch, into M) M {
	t.Helper()
	text, err := protojson.Marshal(patch.GetPatch().GetValue())
	check(t, err)
	check(t, protojson.Unmarshal(text, into))
	return into
}
