package limiter

import (
	"encoding/base64"
	"strings"
	"testing"

	"envoy-rls/descriptors/load"
	"envoy-rls/internal/body"
	"envoy-rls/store/memory"
	"envoy-rls/test/sample"
	"envoy-rls/test/testbed"
)

const everyStage = `
identity: { headers: { api_key: x-api-key } }
usage: GET /usage
classes:
  api:
    routes: [/api, /usage]
    tools: { search: 5 }
    limits:
      - { per: api_key, in_flight: 2 }
      - { per: api_key, name: tokens, limit: 1000, charge: { header: x-cost } }
      - { per: api_key, counts: tools/call, limit: 60 }
      - { per: ip, limit: 100 }
  rest:
    routes: [/*]
    limits:
      - { per: ip, in_flight: 2 }
      - { per: ip, name: tokens, limit: 1000, charge: { header: x-cost } }
      - { per: ip, counts: tools/call, limit: 60 }
`

const (
	apiKey = "sk-live-4eC39HqLyjWDarjt"
	caller = "remote_address=192.0.2.1 api_key=" + apiKey
)

// finish runs the stages that follow the limit stage, for one tool call whose response costs 30.
func finish(t *testing.T, l *Limiter, ticket string) *Decision {
	d := l.DecideBody(t.Context(), ticket, &body.Request{Content: []byte(sample.ToolCalls("search", 1))})
	l.Decide(t.Context(), request("stage=charge cost.header.x-cost=30 charge="+ticket))
	l.Decide(t.Context(), request("stage=release lease="+ticket))
	return d
}

func TestATicketHoldsNoCredentialAndStillFindsItsBuckets(t *testing.T) {
	l := New(parse(t, everyStage), Options{Store: memory.New(memory.Options{})})
	ticket := l.Decide(t.Context(), request("chain=x path=/api "+caller)).Ticket
	content, err := base64.RawURLEncoding.DecodeString(ticket)
	if err != nil || len(content) == 0 || strings.Contains(string(content), apiKey) {
		t.Errorf("the ticket is %q: %v", content, err)
	}
	testbed.Equal(t, "while it is open", used(t, l, "path=/api "+caller), "[1 0 0 1]")
	finish(t, l, ticket)
	testbed.Equal(t, "at its end", used(t, l, "path=/api "+caller), "[0 30 5 1]")

	usage := l.DecideBody(t.Context(), l.Decide(t.Context(), request("chain=x method=GET path=/usage "+caller)).Ticket, &body.Request{}).Usage
	if len(usage) != 4 || usage[1].Remaining != 970 || usage[2].Remaining != 55 {
		t.Errorf("the usage route gives %+v", usage)
	}
}

func TestARequestEndsInTheBucketsThatAdmittedIt(t *testing.T) {
	for change, next := range map[string]string{
		"the class is renamed":   strings.Replace(everyStage, "  api:", "  renamed:", 1),
		"the limits are changed": strings.NewReplacer("name: tokens", "name: cost", "limit: 60", "limit: 60, window: 1h", "x-cost", "x-other").Replace(everyStage),
	} {
		l := New(parse(t, everyStage), Options{Store: memory.New(memory.Options{})})
		ticket := l.Decide(t.Context(), request("chain=x path=/api "+caller)).Ticket
		l.SetPolicies(parse(t, next))
		testbed.Equal(t, change+": class", finish(t, l, ticket).ClassName(), "api")
		l.SetPolicies(parse(t, everyStage))
		testbed.Equal(t, change+": its own buckets", used(t, l, "path=/api "+caller), "[0 30 5 1]")
		testbed.Equal(t, change+": those of /*", used(t, l, "path=/other "+caller), "[0 0 0]")
	}
}

func TestACallerWhoIsSuspendedMeanwhileStillSettles(t *testing.T) {
	l := New(parse(t, everyStage), Options{Store: memory.New(memory.Options{})})
	ticket := l.Decide(t.Context(), request("chain=x path=/api "+caller)).Ticket
	l.SetPolicies(parse(t, everyStage+"callers: [{ ip: 192.0.2.1, suspended: true }]"))
	testbed.Equal(t, "the body", finish(t, l, ticket).Reason, Suspended)
	testbed.Equal(t, "used", used(t, l, "path=/api "+caller), "[0 30 0 1]")
}

func TestAHeaderThatPicksABucketWithTheBodyComesWithTheBody(t *testing.T) {
	set := parse(t, `
identity: { headers: { api_key: x-api-key, other: x-other } }
classes: { c: { routes: /*, limits: [{ per: ip, limit: 9 }, { per: software and api_key, limit: 1 }] } }`)
	l := New(set, Options{Store: memory.New(memory.Options{})})
	if headers := set.Policies[0].Chain.BodyHeaders; len(headers) != 1 || headers[0].Header != "x-api-key" {
		t.Errorf("Envoy is to send %v", headers)
	}
	register := func(key string) Reason {
		content := &body.Request{Content: []byte(`{"client_name":"app"}`), Headers: map[string]string{"x-api-key": key}}
		return l.DecideBody(t.Context(), l.Decide(t.Context(), request("chain=x api_key="+key)).Ticket, content).Reason
	}
	testbed.Equal(t, "two keys", [3]Reason{register("a"), register("b"), register("a")}, [3]Reason{Allowed, Allowed, OverLimit})
}

func FuzzTicket(f *testing.F) {
	set, err := load.Parse(load.File{Content: []byte("domain: d\ndefaults: { window: 1m }" + everyStage)})
	if err != nil {
		f.Fatal(err)
	}
	counts := memory.New(memory.Options{MaxBytes: 1 << 20})
	l := New(set, Options{Store: counts})
	seed, _ := base64.RawURLEncoding.DecodeString(l.Decide(f.Context(), request("chain=x path=/api sub=\xff "+caller)).Ticket)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, content []byte) {
		text := base64.RawURLEncoding.EncodeToString(content)
		finish(t, l, text)
		if first := decodeTicket(text); first != nil {
			again := first.encode(counts)
			if second := decodeTicket(again); second == nil || second.encode(counts) != again {
				t.Errorf("%+v became %+v", first, second)
			}
		}
	})
}
