package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"envoy-rls/test/process"
	"envoy-rls/test/testbed"
)

// dice make up rules and calls. They leave out what docs/migrating.md lists as different: "_" in keys and values,
// an override in another unit than the rules', refunds, unit multipliers and counts past 32 bits.
type dice struct {
	*rand.Rand
	unit typev3.RateLimitUnit
}

func (d dice) pick(choices ...string) string { return choices[d.IntN(len(choices))] }

func (d dice) rules(depth int) string {
	var rules []string
	for _, key := range []string{"a", "b", "c"} {
		values := []string{"", "x", "xy", "x*", "*y", "x*y*z", "*"}
		for _, i := range d.Perm(len(values))[:d.IntN(4)] {
			rule := fmt.Sprintf("key: %s, value: %q, shadow_mode: %t, quota_mode: %t, detailed_metric: %t, share_threshold: %t",
				key, values[i], d.IntN(6) == 0, d.IntN(4) == 0, d.IntN(6) == 0, strings.Contains(values[i], "*") && d.IntN(2) == 0)
			if d.IntN(5) > 0 {
				rule += ", rate_limit: { " + d.pick("", "", "name: first, ", "name: second, replaces: [{ name: first }], ", "replaces: [{ name: second }], ") +
					d.pick("unlimited: true", d.rate(), d.rate(), d.rate(), d.rate(), d.rate()) + " }"
			}
			if depth > 0 && d.IntN(2) == 0 {
				rule += ", descriptors: " + d.rules(depth-1)
			}
			rules = append(rules, "{ "+rule+" }")
		}
	}
	return "[" + strings.Join(rules, ",\n  ") + "]"
}

func (d dice) rate() string {
	return fmt.Sprintf("unit: %s, requests_per_unit: %d", d.unit, d.IntN(12))
}

func (d dice) call(domain string) *ratelimitv3.RateLimitRequest {
	request := &ratelimitv3.RateLimitRequest{Domain: domain, HitsAddend: uint32(d.IntN(3))}
	for range 1 + d.IntN(3) {
		descriptor := &commonv3.RateLimitDescriptor{}
		for range 1 + d.IntN(1+d.IntN(3)) {
			descriptor.Entries = append(descriptor.Entries,
				&commonv3.RateLimitDescriptor_Entry{Key: d.pick("a", "b", "c"), Value: d.pick("x", "xy", "xyz", "y", "z", "x*", "")})
		}
		if d.IntN(5) == 0 {
			descriptor.HitsAddend = wrapperspb.UInt64(uint64(d.IntN(4)))
		}
		if d.IntN(15) == 0 {
			descriptor.Limit = &commonv3.RateLimitDescriptor_RateLimitOverride{RequestsPerUnit: uint32(d.IntN(20)), Unit: d.unit}
		}
		request.Descriptors = append(request.Descriptors, descriptor)
	}
	return request
}

func spell(reply testbed.Reply) string {
	text := reply.GetOverallCode().String()
	for i, status := range reply.GetStatuses() {
		text += fmt.Sprintf(" [%s %d %q]", reply.Status(i), status.GetLimitRemaining(), status.GetCurrentLimit().GetName())
	}
	return text
}

func TestTheSameAnswersAsEnvoyproxyRatelimit(t *testing.T) {
	peerBinary := os.Getenv("RATELIMIT_BIN")
	if peerBinary == "" {
		t.Skip("set RATELIMIT_BIN to a build of envoyproxy/ratelimit")
	}
	const domains, calls = 60, 500
	// No window may end while the test runs.
	if left := time.Until(time.Now().Truncate(time.Hour).Add(time.Hour)); left < 2*time.Minute {
		time.Sleep(left)
	}
	dir, all := t.TempDir(), make([]dice, domains)
	for seed := range all {
		all[seed] = dice{rand.New(rand.NewPCG(uint64(seed), 0)), typev3.RateLimitUnit_HOUR + typev3.RateLimitUnit(seed%4)}
		testbed.WriteFile(t, filepath.Join(dir, fmt.Sprint("rl/config/", seed, ".yaml")), fmt.Sprintf("domain: d%d\ndescriptors: %s\n", seed, all[seed].rules(2)))
	}
	redis, address, command := testbed.StartRedis(t, testbed.RedisOptions{}), testbed.FreeAddress(t), exec.Command(peerBinary)
	command.Env = process.RatelimitEnvironment(dir, redis.Address, address, testbed.FreeAddress(t), testbed.FreeAddress(t))
	if err := testbed.Start(t, command).AwaitListening(address); err != nil {
		t.Fatal(err)
	}
	peer := testbed.Dial(t, address)
	ours := testbed.Dial(t, serve(t, "--policy", filepath.Join(dir, "rl/config"), "--redis-url", redis.URL(), "--store-timeout", "5s").grpc)

	refused := 0
	for seed, d := range all {
		for i := range calls {
			request := d.call(fmt.Sprint("d", seed))
			want, got := peer.Send(t, request), ours.Send(t, request)
			if spell(got) != spell(want) {
				t.Fatalf("seed %d, call %d: %v\nours: %s\npeer: %s", seed, i, request, spell(got), spell(want))
			}
			for n, status := range want.GetStatuses() {
				if apart := status.GetDurationUntilReset().AsDuration() - got.GetStatuses()[n].GetDurationUntilReset().AsDuration(); apart.Abs() > 2*time.Second {
					t.Fatalf("seed %d, call %d: the resets are %s apart", seed, i, apart)
				}
			}
			if !want.OK() {
				refused++
			}
		}
	}
	t.Logf("%d calls on %d rule sets agree; %d were refused", domains*calls, domains, refused)
}
