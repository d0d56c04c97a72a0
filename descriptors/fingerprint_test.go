package descriptors_test

import (
	"reflect"
	"strings"
	"testing"

	"envoy-rls/descriptors"
	"envoy-rls/jwtclaims"
	"envoy-rls/test/testbed"
)

const everyChainField = `
domain: d
identity:
  jwt:
    - { issuer: 'b "é"', audiences: [web, api], jwks: "https://b.example/keys" }
    - { issuer: a, audiences: [api], jwks: keys.json }
  reject_invalid: false
  claims: { team: org.team or team }
  metadata: { namespace: own, key: claims }
  headers: { key: x-api-key, app: x-app }
  ip: { header: x-real-ip }
classes:
  api:
    routes: [/*]
    anonymous: visitors
    limits:
      - { name: a, per: sub, limit: 1, window: 1m, charge: { header: x-cost } }
      - { name: b, per: sub, limit: 1, window: 1m, charge: { metadata: { namespace: own, key: cost } } }
  visitors: { guard: true, limits: [{ per: ip, limit: 1, window: 1m }] }
`

// Running Envoys hold these values. A change would make every one of them look stale after an upgrade.
func TestFingerprintsStayAsReleased(t *testing.T) {
	for policy, want := range map[string]string{
		everyChainField:  "b17f2641a34f610d",
		withLimits(byIP): "0d6cc5210f77481f",
		withLimits(byIP) + "identity: { ip: { trusted_hops: 2 } }": "281ead7d970f75b0",
	} {
		testbed.Equal(t, policy, mustParse(t, policy).Fingerprint, want)
	}
}

// A new field does not enter the fingerprint by itself. If Envoy's configuration depends on it, append it in
// Fingerprint when it is set. Either way, list it here.
func TestEveryFieldOfTheChainIsWeighedForTheFingerprint(t *testing.T) {
	for kind, want := range map[reflect.Type]string{
		reflect.TypeFor[descriptors.Chain]():        "Domain Identity Guard CostSources BodyHeaders",
		reflect.TypeFor[descriptors.Identity]():     "Issuers RejectInvalid Claims Metadata Headers IP",
		reflect.TypeFor[jwtclaims.Issuer]():         "Name Audiences KeysURL KeysFile",
		reflect.TypeFor[jwtclaims.Source]():         "Entry Paths",
		reflect.TypeFor[descriptors.MetadataKey]():  "Namespace Key",
		reflect.TypeFor[descriptors.HeaderSource](): "Entry Header",
		reflect.TypeFor[descriptors.IPSource]():     "Resolved TrustedHops Header",
		reflect.TypeFor[descriptors.CostSource]():   "Header Metadata",
	} {
		var names []string
		for _, field := range reflect.VisibleFields(kind) {
			names = append(names, field.Name)
		}
		testbed.Equal(t, "the fields of "+kind.Name(), strings.Join(names, " "), want)
	}
}
