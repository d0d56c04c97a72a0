package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"envoy-rls/test/process"
	"envoy-rls/test/testbed"
)

// ruleMaker makes up one domain's rules, and calls to it. It leaves out what docs/migrating.md lists as different:
// "_" in keys and values, an override in another unit than the rules', refunds, unit multipliers and counts past
// 32 bits.
type ruleMaker struct {
	random *rand.Rand
	domain string
	unit   typev3.RateLimitUnit
}

func newRuleMaker(seed int) ruleMaker {
	return ruleMaker{
		random: rand.New(rand.NewPCG(uint64(seed), 0)),
		domain: fmt.Sprint("d", seed),
		// An hour, a day, a month or a year.
		unit: typev3.RateLimitUnit_HOUR + typev3.RateLimitUnit(seed%4),
	}
}

func (m ruleMaker) pick(choices ...string) string { return choices[m.random.IntN(len(choices))] }

func (m ruleMaker) oneIn(n int) bool { return m.random.IntN(n) == 0 }

// rules is a YAML list, with so many levels of rules below it at most.
func (m ruleMaker) rules(depth int) string {
	values := []string{"", "x", "xy", "x*", "*y", "x*y*z", "*"}
	var rules []string
	for _, key := range []string{"a", "b", "c"} {
		order := m.random.Perm(len(values))
		for _, i := range order[:m.random.IntN(4)] {
			rules = append(rules, m.rule(key, values[i], depth))
		}
	}
	return "[" + strings.Join(rules, ",\n  ") + "]"
}

func (m ruleMaker) rule(key, value string, depth int) string {
	settings := []string{
		fmt.Sprintf("key: %s, value: %q", key, value),
		fmt.Sprintf("shadow_mode: %t", m.oneIn(6)),
		fmt.Sprintf("quota_mode: %t", m.oneIn(4)),
		fmt.Sprintf("detailed_metric: %t", m.oneIn(6)),
		fmt.Sprintf("share_threshold: %t", strings.Contains(value, "*") && m.oneIn(2)),
	}
	if !m.oneIn(5) {
		names := m.pick("", "", "name: first, ",
			"name: second, replaces: [{ name: first }], ", "replaces: [{ name: second }], ")
		size := m.pick("unlimited: true", m.rate(), m.rate(), m.rate(), m.rate(), m.rate())
		settings = append(settings, "rate_limit: { "+names+size+" }")
	}
	if depth > 0 && m.oneIn(2) {
		settings = append(settings, "descriptors: "+m.rules(depth-1))
	}
	return "{ " + strings.Join(settings, ", ") + " }"
}

func (m ruleMaker) rate() string {
	return fmt.Sprintf("unit: %s, requests_per_unit: %d", m.unit, m.random.IntN(12))
}

func (m ruleMaker) call() *ratelimitv3.RateLimitRequest {
	request := &ratelimitv3.RateLimitRequest{Domain: m.domain, HitsAddend: uint32(m.random.IntN(3))}
	for range 1 + m.random.IntN(3) {
		request.Descriptors = append(request.Descriptors, m.descriptor())
	}
	return request
}

func (m ruleMaker) descriptor() *commonv3.RateLimitDescriptor {
	descriptor := &commonv3.RateLimitDescriptor{}
	for range 1 + m.random.IntN(1+m.random.IntN(3)) {
		descriptor.Entries = append(descriptor.Entries, &commonv3.RateLimitDescriptor_Entry{
			Key:   m.pick("a", "b", "c"),
			Value: m.pick("x", "xy", "xyz", "y", "z", "x*", ""),
		})
	}
	if m.oneIn(5) {
		descriptor.HitsAddend = wrapperspb.UInt64(uint64(m.random.IntN(4)))
	}
	if m.oneIn(15) {
		descriptor.Limit = &commonv3.RateLimitDescriptor_RateLimitOverride{
			RequestsPerUnit: uint32(m.random.IntN(20)),
			Unit:            m.unit,
		}
	}
	return descriptor
}

func TestTheSameAnswersAsEnvoyproxyRatelimit(t *testing.T) {
	program := os.Getenv("RATELIMIT_BIN")
	if program == "" {
		t.Skip("set RATELIMIT_BIN to a build of envoyproxy/ratelimit")
	}
	const (
		domains = 60
		calls   = 500
	)
	// No window may end while the test runs.
	if left := time.Until(time.Now().Truncate(time.Hour).Add(time.Hour)); left < 2*time.Minute {
		time.Sleep(left)
	}
	dir := t.TempDir()
	rulesDir := filepath.Join(dir, process.RatelimitRulesDir)
	var makers []ruleMaker
	for seed := range domains {
		m := newRuleMaker(seed)
		makers = append(makers, m)
		file := filepath.Join(rulesDir, fmt.Sprint(seed, ".yaml"))
		testbed.WriteFile(t, file, fmt.Sprintf("domain: %s\ndescriptors: %s\n", m.domain, m.rules(2)))
	}
	redis := testbed.StartRedis(t, testbed.RedisOptions{})
	ratelimit := process.Ratelimit{
		Program: program,
		Dir:     dir,
		Redis:   redis.Address,
		GRPC:    testbed.FreeAddress(t),
		HTTP:    testbed.FreeAddress(t),
		Debug:   testbed.FreeAddress(t),
	}
	testbed.NoError(t, testbed.Start(t, ratelimit.Command()).AwaitListening(ratelimit.GRPC))
	theirs := testbed.Dial(t, ratelimit.GRPC)
	ours := testbed.Dial(t, serve(t, "--policy", rulesDir, "--redis-url", redis.URL(), "--store-timeout", "5s").grpc)

	refused := 0
	for seed, m := range makers {
		for i := range calls {
			request := m.call()
			want := theirs.Send(t, request)
			if err := compareReplies(ours.Send(t, request), want); err != nil {
				t.Fatalf("seed %d, call %d: %v\n%v", seed, i, request, err)
			}
			if !want.OK() {
				refused++
			}
		}
	}
	t.Logf("%d calls on %d rule sets agree; %d were refused", domains*calls, domains, refused)
}

type descriptorStatus = ratelimitv3.RateLimitResponse_DescriptorStatus

func compareReplies(ours, theirs testbed.Reply) error {
	sameCode := ours.GetOverallCode() == theirs.GetOverallCode()
	if !sameCode || !slices.EqualFunc(ours.GetStatuses(), theirs.GetStatuses(), sameStatus) {
		return fmt.Errorf("ours: %v\ntheirs: %v", ours, theirs)
	}
	for i, status := range theirs.GetStatuses() {
		ourReset := ours.GetStatuses()[i].GetDurationUntilReset().AsDuration()
		if apart := status.GetDurationUntilReset().AsDuration() - ourReset; apart.Abs() > 2*time.Second {
			return fmt.Errorf("the resets are %s apart", apart)
		}
	}
	return nil
}

// sameStatus leaves out the reset, which moves with the clock.
func sameStatus(a, b *descriptorStatus) bool {
	return a.GetCode() == b.GetCode() &&
		a.GetLimitRemaining() == b.GetLimitRemaining() &&
		proto.Equal(a.GetCurrentLimit(), b.GetCurrentLimit())
}
