package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"envoy-rls/test/testbed"
)

const (
	faultReplicas = 3
	// faultPatience is for what takes a moment on an idle machine.
	faultPatience  = 30 * time.Second
	faultPollEvery = 25 * time.Millisecond
	// faultBypassStat counts the requests that Envoy let through because the limit call failed.
	faultBypassStat = `\.limit\.failure_mode_allowed`
)

// faultRig is Envoy and three replicas on default settings, which reach Redis through a proxy.
type faultRig struct {
	*stack
	proxy        *testbed.Proxy
	redisOptions testbed.RedisOptions
	application  *faultApplication
	client       *http.Client
	edition      int

	mu sync.Mutex
	// current has the latest process at each replica's address.
	current [faultReplicas]*faultReplica
}

// faultReplica is one process. A restart makes a new one, which remembers nothing.
type faultReplica struct {
	*replica
	client         testbed.Client
	started, ended time.Time
	// leaving takes it out of the direct calls. The rig's lock guards it.
	leaving bool
	// drained means that its last metrics could not be read.
	drained     bool
	lastMetrics string
	// outputRead is how much of its output has been searched for losses, and reportedLost the charges found there.
	outputRead, reportedLost int
}

func startFaultRig(t *testing.T, envoy string) *faultRig {
	rig := &faultRig{application: newFaultApplication(), client: request{http2: true}.client()}
	t.Cleanup(rig.client.CloseIdleConnections)
	keys, upstream := httptest.NewServer(issuer), httptest.NewServer(rig.application)
	t.Cleanup(keys.Close)
	t.Cleanup(upstream.Close)

	dir := t.TempDir()
	// Redis writes this file before it replies, so whatever it has confirmed survives a kill.
	persistence := []string{"dir " + dir, "appendonly yes", "appendfsync no"}
	rig.redisOptions = testbed.RedisOptions{Address: testbed.FreeAddress(t), Config: persistence}
	rig.stack = &stack{
		t: t, dir: dir, policyFile: filepath.Join(dir, "policy.yaml"), keys: keys.URL + "/jwks",
		gateway: testbed.FreeAddress(t), admin: testbed.FreeAddress(t), upstream: upstream.Listener.Addr().String(),
		redis: testbed.StartRedis(t, rig.redisOptions),
	}
	rig.proxy = testbed.StartProxy(t, rig.redis.Address)
	rig.writePolicy(faultPolicy(rig.edition))

	arguments := []string{"generate", "envoy", "--policy", rig.policyFile}
	arguments = append(arguments, "--listen", rig.gateway, "--admin", rig.admin, "--upstream", rig.upstream)
	for i := range faultReplicas {
		r := rig.startReplica(i, testbed.FreeAddress(t), testbed.FreeAddress(t))
		arguments = append(arguments, "--rls", r.grpc)
	}
	rig.startEnvoy(envoy, output(t, binary("envoy-rls"), arguments...))
	rig.awaitStoreInUse()
	return rig
}

func (rig *faultRig) startReplica(index int, grpcAddress, httpAddress string) *faultReplica {
	// The later --redis-url wins.
	flags := rig.storeFlags("--redis-url", "redis://"+rig.proxy.Address, "--grpc", grpcAddress, "--http", httpAddress)
	r := &faultReplica{replica: &replica{grpc: grpcAddress, http: httpAddress}, started: time.Now()}
	r.Process = testbed.Start(rig.t, exec.Command(binary("envoy-rls"), append([]string{"serve"}, flags...)...))
	if err := r.AwaitOK("http://" + r.http + "/readyz"); err != nil {
		rig.t.Fatal(err)
	}
	r.client = testbed.Dial(rig.t, r.grpc)
	rig.mu.Lock()
	defer rig.mu.Unlock()
	rig.current[index] = r
	return r
}

func (rig *faultRig) serving() []*faultReplica {
	rig.mu.Lock()
	defer rig.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(rig.current[:]), func(r *faultReplica) bool { return r.leaving })
}

func (rig *faultRig) stopCalling(r *faultReplica) {
	rig.mu.Lock()
	defer rig.mu.Unlock()
	r.leaving = true
}

// faultSum adds up the numbers that end the lines which hold part.
func faultSum(text, part string) (total int) {
	for line := range strings.Lines(text) {
		if strings.Contains(line, part) && !strings.HasPrefix(line, "#") {
			number := strings.TrimSpace(line[strings.LastIndexAny(line, " :")+1:])
			value, _ := strconv.ParseFloat(number, 64)
			total += int(value)
		}
	}
	return total
}

// read gives a metric, or its last reading once the process is leaving.
func (r *faultReplica) read(t *testing.T, metric string) int {
	if !r.leaving {
		r.lastMetrics = get(t, "http://"+r.http+"/metrics")
	}
	return faultSum(r.lastMetrics, "envoy_rls_"+metric)
}

func (r *faultReplica) undecided(t *testing.T) int { return r.read(t, "store_undecided_total") }

// envoyHas is a figure of Envoy's for one replica, such as rq_active, over all its clusters.
func (rig *faultRig) envoyHas(r *faultReplica, figure string) int {
	return faultSum(get(rig.t, "http://"+rig.admin+"/clusters"), "::"+r.grpc+"::"+figure+"::")
}

func (rig *faultRig) await(check func() error) {
	rig.t.Helper()
	testbed.Eventually(rig.t, faultPatience, check)
}

func (rig *faultRig) awaitAllHealthy() {
	rig.await(func() error {
		if strings.Contains(get(rig.t, "http://"+rig.admin+"/clusters"), "failed_active_hc") {
			return errors.New("a replica fails its health checks")
		}
		return nil
	})
}

// awaitStoreInUse returns once Redis has decided a call through each replica.
func (rig *faultRig) awaitStoreInUse() {
	// Under closed, only Redis can give a pass.
	class := faultClass{meter: faultSliding, limit: faultRoomyLimit, closed: true}
	probe := &faultAccount{class: class, subject: fmt.Sprint("probe-", time.Now().UnixNano())}
	for _, r := range rig.serving() {
		rig.await(func() error {
			answer := probe.ask(rig.t.Context(), r)
			if answer.outcome != faultPassed || r.read(rig.t, "store_up") != 1 {
				return fmt.Errorf("replica %s does not use Redis: %s", r.grpc, answer.detail)
			}
			return nil
		})
	}
}

// awaitQuiet returns once Envoy has settled every request and the replicas have paid what they owe.
func (rig *faultRig) awaitQuiet() {
	rig.await(func() error {
		stats := get(rig.t, "http://"+rig.admin+"/stats?filter=_active$")
		open := faultSum(stats, "downstream_rq_active") - faultSum(stats, "admin.downstream_rq_active")
		open += faultSum(stats, "upstream_rq_active") + faultSum(stats, "upstream_rq_pending_active")
		if open > 0 {
			return fmt.Errorf("%d requests and calls are open in Envoy", open)
		}
		for _, r := range rig.serving() {
			if owed := r.read(rig.t, "store_owed"); owed > 0 {
				return fmt.Errorf("replica %s has %d debts", r.grpc, owed)
			}
		}
		return nil
	})
}

// inspect gives what Redis holds of one caller, by class.
func (rig *faultRig) inspect(subject string) map[string]int {
	flags := rig.storeFlags("--store-timeout", faultPatience.String(), "--json", "sub="+subject)
	text := output(rig.t, binary("envoy-rls"), append([]string{"inspect"}, flags...)...)
	var buckets []struct {
		Class string `json:"class"`
		Used  int    `json:"used"`
	}
	if err := json.Unmarshal([]byte(text), &buckets); err != nil {
		rig.t.Fatal(err)
	}
	used := map[string]int{}
	for _, bucket := range buckets {
		used[bucket.Class] = bucket.Used
	}
	return used
}
