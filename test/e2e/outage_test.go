package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"envoy-rls/internal/telemetry/events"
	"envoy-rls/test/sample"
	"envoy-rls/test/testbed"
)

func oneClass(settings string) string {
	return "domain: test\nclasses: { api: { routes: [/*], " + settings + " } }"
}

// withDefaults leaves every setting of the store as it ships.
func withDefaults(s *stack) []string { return []string{"--redis-url", s.redis.URL()} }

// inTurnOnBothEnvoys is for the tests that depend on the store's real timeout, and so run beside no others.
func inTurnOnBothEnvoys(t *testing.T, test func(t *testing.T, envoy string)) {
	for _, envoy := range []string{oldestEnvoy, newestEnvoy} {
		t.Run(envoy, func(t *testing.T) { test(t, envoy) })
	}
}

// stall freezes Redis now, and thaws it after a while.
func (s *stack) stall(length time.Duration) (thawed <-chan struct{}) {
	done := make(chan struct{})
	signal(s.t, s.redis.Process, syscall.SIGSTOP)
	time.AfterFunc(length, func() {
		_ = s.redis.Signal(syscall.SIGCONT)
		close(done)
	})
	return done
}

// awaitSettled waits until both replicas use the store and owe it nothing.
func (s *stack) awaitSettled() {
	s.t.Helper()
	testbed.Eventually(s.t, 20*time.Second, func() error {
		if up, owed := s.metric("store_up"), s.metric("store_owed"); up != len(s.replicas) || owed != 0 {
			return fmt.Errorf("the store is up for %d replicas, which owe it %d", up, owed)
		}
		return nil
	})
}

func TestASpentCallerGetsNothingFromAPauseOrARestart(t *testing.T) {
	inTurnOnBothEnvoys(t, func(t *testing.T, envoy string) {
		s := start(t, setup{envoy: envoy, policy: hundredAnHour, store: withDefaults})
		testbed.Equal(t, "before", s.inTurn(140, request{}), "100×200 40×429")
		stop := s.keepCalling(request{})
		for _, length := range []time.Duration{320 * time.Millisecond, 1500 * time.Millisecond} {
			<-s.stall(length)
			time.Sleep(300 * time.Millisecond)
		}
		s.redis.Restart(t)
		time.Sleep(300 * time.Millisecond)
		if statuses := stop(); len(statuses) != 1 || statuses[http.StatusTooManyRequests] == 0 {
			t.Errorf("statuses: %v", statuses)
		}
		s.awaitSettled()
		testbed.Equal(t, "another caller afterwards", s.inTurn(101, request{from: 2}), "100×200 1×429")
	})
}

func TestInAnOutageEachReplicaCountsAndThenPays(t *testing.T) {
	inTurnOnBothEnvoys(t, func(t *testing.T, envoy string) {
		s := start(t, setup{envoy: envoy, store: withDefaults, policy: oneClass(`limits: [
			{ name: requests, per: ip, limit: 30, window: 1h },
			{ name: tokens, per: ip, limit: 100000, window: 1h, charge: { header: x-tokens-used } },
			{ name: slots, per: ip, in_flight: 1 }]`)})
		signal(t, s.redis.Process, syscall.SIGSTOP)
		testbed.Equal(t, "a caller within their limits", s.inTurn(30, request{line: "GET /?tokens=7"}), "30×200")
		greedy := request{from: 2}
		s.inTurn(200, greedy)
		testbed.Equal(t, "a greedy caller, after a limit from each replica", s.inTurn(20, greedy), "20×429")
		signal(t, s.redis.Process, syscall.SIGCONT)
		s.awaitSettled()

		s.awaitUsed("requests", 30, "ip=127.0.0.1")
		s.awaitUsed("tokens", 210, "ip=127.0.0.1")
		s.awaitUsed("slots", 0, "ip=127.0.0.1")
		s.awaitUsed("requests", 60, "ip=127.0.0.2")
		testbed.Equal(t, "lost", s.metric("charges_lost_total"), 0)
	})
}

func TestChargesAndReleasesThatFallInAStallAllArrive(t *testing.T) {
	inTurnOnBothEnvoys(t, func(t *testing.T, envoy string) {
		const callers = 100
		var arrived sync.WaitGroup
		arrived.Add(callers)
		proceed := make(chan struct{})
		s := start(t, setup{
			envoy: envoy, store: withDefaults,
			policy: oneClass(`limits: [
				{ name: tokens, per: all, limit: 100000, window: 1h, charge: { header: x-tokens-used } },
				{ per: ip, in_flight: 1 }]`),
			upstream: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Query().Has("tokens") {
					arrived.Done()
					<-proceed
				}
				sample.Echo(w, r)
			}),
		})
		var open sync.WaitGroup
		for from := range byte(callers) {
			open.Go(func() { s.send(request{line: "GET /?tokens=7", from: from + 1}) })
		}
		arrived.Wait()
		thawed := s.stall(2 * time.Second)
		close(proceed)
		open.Wait()
		<-thawed
		s.awaitSettled()
		s.awaitUsed("tokens", 7*callers, "ip=127.0.0.1")
		for from := range byte(callers) {
			testbed.Equal(t, "the next request", s.send(request{from: from + 1}).status, 200)
		}
	})
}

func TestUnderClosedARequestIsRefusedOrChargedAndNotBoth(t *testing.T) {
	inTurnOnBothEnvoys(t, func(t *testing.T, envoy string) {
		s := start(t, setup{
			envoy: envoy, store: withDefaults,
			policy: oneClass("on_store_failure: closed, limits: [{ name: requests, per: ip, limit: 1000, window: 1h }]"),
		})
		s.expect(request{}, 200, "999")
		signal(t, s.redis.Process, syscall.SIGSTOP)
		testbed.Equal(t, "while no reply comes", s.atOnce(80, request{}), "map[429:80]")
		signal(t, s.redis.Process, syscall.SIGCONT)
		s.awaitSettled()
		s.expect(request{}, 200, "998")
	})
}

func TestASlowStoreNeverOutlastsEnvoy(t *testing.T) {
	onBothEnvoys(t, func(t *testing.T, envoy string) {
		var proxy *testbed.Proxy
		s := start(t, setup{
			envoy: envoy, policy: oneClass("on_store_failure: closed, limits: [{ name: slots, per: ip, in_flight: 1 }]"),
			store: func(s *stack) []string {
				front := testbed.StartRESTFront(t, s.redis, "token")
				proxy = testbed.StartProxy(t, strings.TrimPrefix(front, "http://"))
				return []string{"--redis-rest-url", "http://" + proxy.Address, "--redis-rest-token", "token"}
			},
		})
		go s.send(request{line: "GET /?delay=1m"})
		s.awaitUsed("slots", 1, "ip=127.0.0.1")
		proxy.DelayReplies(900 * time.Millisecond)
		testbed.Equal(t, "ten more", s.atOnce(10, request{}), "map[429:10]")
		testbed.Equal(t, "calls that Envoy gave up on", s.stat("failure_mode_allowed"), 0)
	})
}

func TestAFloodOfAddressesThatFillsRedisSwitchesNothingOff(t *testing.T) {
	for _, mode := range []string{"local", "open"} {
		s := start(t, setup{policy: oneClass("on_store_failure: " + mode + ", limits: [{ per: sub or ip, limit: 3, window: 1h }]")})
		first, second := testbed.Dial(t, s.replicas[0].grpc), testbed.Dial(t, s.replicas[1].grpc)
		passes := func(client testbed.Client, entry string) (passed int) {
			for range 5 {
				if client.Ask(t, "test", entry).OK() {
					passed++
				}
			}
			return passed
		}
		passes(second, "sub=spent")
		s.redis.Do(t, "CONFIG SET maxmemory 2mb")
		const overloads, networks = `store_undecided_total{cause="overload"}`, 1 << 16
		for network := 0; network < networks && (network%500 > 0 || s.metric(overloads) == 0); network++ {
			first.Ask(t, "test", fmt.Sprintf("remote_address=2001:db8:0:%x::1", network))
		}
		if s.metric(overloads) == 0 {
			t.Fatal("Redis is not full")
		}
		testbed.Equal(t, mode+": a caller who was spent on the other replica", passes(first, "sub=spent"), 0)
		testbed.Equal(t, mode+": a new caller", passes(first, "sub=new"), 3)
		testbed.Equal(t, mode+": store_up", s.metric("store_up"), 2)
		testbed.Equal(t, mode+": decisions in an outage", s.metric(`store_undecided_total{cause="outage"}`), 0)
	}
}

func TestFiveThousandRefusalsCostRedisAHundredCallsAtMost(t *testing.T) {
	for _, limits := range []string{
		"{ per: sub or ip, limit: 1, window: 1h }",
		"{ per: sub or ip, limit: 1, window: 1h }, { per: ip, limit: 50, window: 1h, charge: { status: [401] } }",
	} {
		s := start(t, setup{policy: oneClass("limits: [" + limits + "]")})
		s.replicas[1].Stop()
		client := testbed.Dial(t, s.replicas[0].grpc)
		client.Ask(t, "test", "sub=spent chain=x")
		const calls, callers = "store_round_trip_seconds_count", 4
		before := s.replicas[0].metric(t, calls)
		var refusals sync.WaitGroup
		for range callers {
			refusals.Go(func() {
				for range 5000 / callers {
					testbed.Equal(t, "a spent caller passes", client.Ask(t, "test", "sub=spent chain=x").OK(), false)
				}
			})
		}
		refusals.Wait()
		if made := s.replicas[0].metric(t, calls) - before; made > 100 {
			t.Errorf("%s: %d calls", limits, made)
		}
	}
}

func TestAKeyOfAnotherTypeStartsAfreshWithOneLogLine(t *testing.T) {
	t.Parallel()
	s := start(t, setup{envoy: newestEnvoy, policy: hundredAnHour})
	spoil := func(command string) {
		key := s.redis.Client.Keys(t.Context(), "*:sub_or_ip_1h:*").Val()[0]
		s.redis.Do(t, "DEL "+key)
		s.redis.Do(t, strings.Replace(command, "KEY", key, 1))
	}
	s.inTurn(5, request{})
	spoil("HSET KEY field value")
	s.expect(request{}, 200, "99")
	s.expect(request{}, 200, "98")
	testbed.Eventually(t, 5*time.Second, func() error {
		if strings.Count(s.output(), "starts afresh") != 1 {
			return errors.New("there is not just one log line")
		}
		return nil
	})
	spoil("SET KEY hello")
	output(t, binary("envoy-rls"), append([]string{"reset"}, s.storeFlags("ip=127.0.0.1")...)...)
	s.expect(request{}, 200, "99")
	s.neverFailedOpen()
}

func TestAResetHoldsOnceTheCommandHasEnded(t *testing.T) {
	t.Parallel()
	s := start(t, setup{envoy: newestEnvoy, policy: oneClass("limits: [{ per: ip, limit: 1, window: 1h }]")})
	for range 3 {
		testbed.Equal(t, "statuses", s.inTurn(20, request{}), "1×200 19×429")
		output(t, binary("envoy-rls"), append([]string{"reset"}, s.storeFlags("ip=127.0.0.1")...)...)
	}
}

func TestAReplicaThatStopsInAnOutageSaysWhatIsLost(t *testing.T) {
	t.Parallel()
	s := start(t, setup{policy: hundredAnHour, serve: []string{"--drain", "0s"}})
	r := s.replicas[0]
	s.redis.Stop()
	client := testbed.Dial(t, r.grpc)
	for _, caller := range []string{"sub=a", "sub=a", "sub=b"} {
		client.Ask(t, "test", caller)
	}
	signal(t, r.Process, syscall.SIGTERM)
	if status, err := r.Wait(20 * time.Second); status != 0 || err != nil {
		t.Fatalf("the replica ended with %d: %v", status, err)
	}
	var lost int64
	countEvents(r.Output(), func(e events.Line) bool {
		if e.Kind == events.ChargeLost && e.Class == "api" && e.LimitName == "sub_or_ip_1h" {
			lost += e.Amount
		}
		return false
	})
	testbed.Equal(t, "lost", lost, 3)
	file := testbed.WriteFile(t, s.dir+"/events.jsonl", r.Output())
	testbed.Contains(t, strings.Join(strings.Fields(output(t, binary("envoy-rls"), "report", file)), " "),
		"3 test api sub_or_ip_1h charge_lost stopped")
}
