package ticket_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"envoy-rls/descriptors"
	"envoy-rls/descriptors/load"
	"envoy-rls/internal/body"
	"envoy-rls/internal/limiter"
	"envoy-rls/rls/ticket"
	"envoy-rls/store/memory"
	"envoy-rls/test/sample"
	"envoy-rls/test/testbed"
)

const everyStep = `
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

func parse(t testing.TB, policy string) *descriptors.Set {
	t.Helper()
	set, err := load.Parse(load.File{Content: []byte("domain: d\ndefaults: { window: 1m }\n" + policy)})
	if err != nil {
		t.Fatal(err)
	}
	return set
}

func newLimiter(t testing.TB, policy string) *limiter.Limiter {
	return limiter.New(parse(t, policy), limiter.Options{Store: memory.New(memory.Options{MaxBytes: 1 << 20})})
}

func request(text string) *descriptors.Request {
	var entries descriptors.Entries
	for entry := range strings.FieldsSeq(text) {
		key, value, _ := strings.Cut(entry, "=")
		entries = entries.With(key, value)
	}
	return descriptors.NewRequest("d", entries)
}

// admit returns the request's ticket as text.
func admit(t testing.TB, l *limiter.Limiter, entries string) string {
	_, admitted := l.Admit(t.Context(), request(entries), descriptors.FullCapabilities)
	return ticket.Encode(admitted, l)
}

func decode(t *testing.T, l *limiter.Limiter, text string) *limiter.Ticket {
	t.Helper()
	decoded, err := ticket.Decode(text, l)
	if err != nil {
		t.Fatal(err)
	}
	return decoded
}

// finish takes the steps after Admit, for one tool call whose response costs 30.
func finish(t *testing.T, l *limiter.Limiter, text string) *limiter.Decision {
	content := &limiter.Content{Request: body.Request{Content: []byte(sample.ToolCalls("search", 1))}}
	d := l.Body(t.Context(), decode(t, l, text), content)
	response := &descriptors.Response{Costs: descriptors.Entries{{Key: "cost.header.x-cost", Value: "30"}}}
	l.Settle(t.Context(), decode(t, l, text), descriptors.Outcome{Response: response})
	return d
}

func used(t *testing.T, l *limiter.Limiter, entries string) string {
	plan, err := l.Inspect(t.Context(), request(entries))
	if err != nil {
		t.Fatal(err)
	}
	var amounts []int64
	for _, b := range plan.Buckets {
		amounts = append(amounts, b.State.Used)
	}
	return fmt.Sprint(amounts)
}

func TestATicketHoldsNoCredentialAndStillFindsItsBuckets(t *testing.T) {
	l := newLimiter(t, everyStep)
	text := admit(t, l, "path=/api "+caller)
	content, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || len(content) == 0 || strings.Contains(string(content), apiKey) {
		t.Errorf("the ticket is %q: %v", content, err)
	}
	testbed.Equal(t, "while it is open", used(t, l, "path=/api "+caller), "[1 0 0 1]")
	finish(t, l, text)
	testbed.Equal(t, "at its end", used(t, l, "path=/api "+caller), "[0 30 5 1]")

	forUsage := decode(t, l, admit(t, l, "method=GET path=/usage "+caller))
	usage := l.Body(t.Context(), forUsage, &limiter.Content{}).Usage.Quotas
	if len(usage) != 4 || usage[1].Remaining != 970 || usage[2].Remaining != 55 {
		t.Errorf("the usage route gives %+v", usage)
	}
}

func TestATextThatIsNoTicketIsAnError(t *testing.T) {
	l := newLimiter(t, everyStep)
	whole := admit(t, l, "path=/api "+caller)
	for _, text := range []string{"", "AAAA", "not base64", whole[:len(whole)-4]} {
		if decoded, err := ticket.Decode(text, l); err == nil {
			t.Errorf("%q gives %+v", text, decoded)
		}
	}
}

func TestARequestEndsInTheBucketsThatAdmittedIt(t *testing.T) {
	for change, next := range map[string]string{
		"the class is renamed":   strings.Replace(everyStep, "  api:", "  renamed:", 1),
		"the limits are changed": strings.NewReplacer("name: tokens", "name: cost", "limit: 60", "limit: 60, window: 1h", "x-cost", "x-other").Replace(everyStep),
	} {
		l := newLimiter(t, everyStep)
		text := admit(t, l, "path=/api "+caller)
		l.SetPolicies(parse(t, next))
		testbed.Equal(t, change+": class", finish(t, l, text).ClassName(), "api")
		l.SetPolicies(parse(t, everyStep))
		testbed.Equal(t, change+": its own buckets", used(t, l, "path=/api "+caller), "[0 30 5 1]")
		testbed.Equal(t, change+": those of /*", used(t, l, "path=/other "+caller), "[0 0 0]")
	}
}

func TestACallerWhoIsSuspendedMeanwhileStillSettles(t *testing.T) {
	l := newLimiter(t, everyStep)
	text := admit(t, l, "path=/api "+caller)
	l.SetPolicies(parse(t, everyStep+"callers: [{ ip: 192.0.2.1, suspended: true }]"))
	testbed.Equal(t, "the body", finish(t, l, text).Reason, limiter.Suspended)
	testbed.Equal(t, "used", used(t, l, "path=/api "+caller), "[0 30 0 1]")
}

func TestAHeaderThatPicksABucketWithTheBodyComesWithTheBody(t *testing.T) {
	set := parse(t, `
identity: { headers: { api_key: x-api-key, other: x-other } }
classes: { c: { routes: /*, limits: [{ per: ip, limit: 9 }, { per: software and api_key, limit: 1 }] } }`)
	l := limiter.New(set, limiter.Options{Store: memory.New(memory.Options{})})
	if headers := set.Policies[0].Chain.BodyHeaders; len(headers) != 1 || headers[0].Header != "x-api-key" {
		t.Errorf("Envoy is to send %v", headers)
	}
	register := func(key string) limiter.Reason {
		request := body.Request{Content: []byte(`{"client_name":"app"}`), Headers: map[string]string{"x-api-key": key}}
		return l.Body(t.Context(), decode(t, l, admit(t, l, "api_key="+key)), &limiter.Content{Request: request}).Reason
	}
	testbed.Equal(t, "two keys", [3]limiter.Reason{register("a"), register("b"), register("a")}, [3]limiter.Reason{limiter.Allowed, limiter.Allowed, limiter.OverLimit})
}

func FuzzTicket(f *testing.F) {
	l := newLimiter(f, everyStep)
	seed, _ := base64.RawURLEncoding.DecodeString(admit(f, l, "path=/api sub=\xff "+caller))
	f.Add(seed)
	f.Fuzz(func(t *testing.T, content []byte) {
		text := base64.RawURLEncoding.EncodeToString(content)
		first, err := ticket.Decode(text, l)
		if err != nil {
			return
		}
		finish(t, l, text)
		again := ticket.Encode(first, l)
		if second := decode(t, l, again); ticket.Encode(second, l) != again {
			t.Errorf("%+v became %+v", first, second)
		}
	})
}
