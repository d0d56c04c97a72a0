package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"envoy-rls/test/testbed"
)

const (
	faultReplicas = 3
	// faultTimeout is for what takes a moment on an idle machine.
	faultTimeout   = 30 * time.Second
	faultPollEvery = 25 * time.Millisecond
	// faultBypassStat counts the requests that Envoy let through because the service did not answer.
	faultBypassStat = `\.(limit|follow|proc)\.failure_mode_allowed`
)

// faultRig is Envoy and three replicas on default settings, which reach Redis through a proxy.
type faultRig struct {
	*stack
	proxy        *testbed.Proxy
	redisOptions testbed.RedisOptions
	application  *faultApplication
	client       *http.Client
	streams      faultStreams
	// edition counts the reloads of the policy.
	edition int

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
	// outputRead is how much of its output has been searched for losses, and the others are the amounts found there.
	outputRead, reportedLost, reportedRefunds int
}

func startFaultRig(t *testing.T, envoy envoyKind) *faultRig {
	rig := &faultRig{application: newFaultApplication(), client: request{http2: true}.client()}
	t.Cleanup(rig.client.CloseIdleConnections)
	// Redis writes its append-only file before it replies, so whatever it has confirmed survives a kill.
	persistence := []string{"dir " + t.TempDir(), "appendonly yes", "appendfsync no"}
	rig.redisOptions = testbed.RedisOptions{Address: testbed.FreeAddress(t), Config: persistence}
	rig.stack = newStack(t, rig.application, rig.redisOptions)
	rig.proxy = testbed.StartProxy(t, rig.redis.Address)
	rig.writePolicy(faultPolicy(rig.edition))

	var addresses []string
	for i := range faultReplicas {
		r := rig.startReplica(i, testbed.FreeAddress(t), testbed.FreeAddress(t))
		addresses = append(addresses, r.grpc)
	}
	rig.startEnvoy(envoy, rig.envoyConfig(envoy, addresses))
	rig.awaitStoreInUse()
	return rig
}

func (rig *faultRig) startReplica(index int, grpcAddress, httpAddress string) *faultReplica {
	// The later --redis-url wins.
	command := serveCommand(rig.storeFlags("--redis-url", "redis://"+rig.proxy.Address)...)
	r := &faultReplica{started: time.Now()}
	r.replica = serveAt(rig.t, command, grpcAddress, httpAddress)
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

// read gives a metric, or its last reading once the process is leaving.
func (r *faultReplica) read(t *testing.T, metric string) int {
	if !r.leaving {
		r.lastMetrics = get(t, r.url("/metrics"))
	}
	return sum(r.lastMetrics, "envoy_rls_"+metric)
}

func (r *faultReplica) undecided(t *testing.T) int { return r.read(t, "store_undecided_total") }

// envoyHas is a figure of Envoy's for one replica, such as rq_active, over all its clusters.
func (rig *faultRig) envoyHas(r *faultReplica, figure string) int {
	return sum(rig.adminPage("/clusters"), regexp.QuoteMeta("::"+r.grpc+"::"+figure+"::"))
}

func (rig *faultRig) await(check func() error) {
	rig.t.Helper()
	testbed.Eventually(rig.t, faultTimeout, check)
}

func (rig *faultRig) awaitAllHealthy() {
	rig.await(func() error {
		if strings.Contains(rig.adminPage("/clusters"), "failed_active_hc") {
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

// awaitQuiet returns once Envoy has settled every request but the streams, and the replicas have paid what they owe.
func (rig *faultRig) awaitQuiet() {
	rig.await(func() error {
		stats := rig.adminPage("/stats?filter=_active$")
		open := sum(stats, "downstream_rq_active") - sum(stats, `admin\.downstream_rq_active`)
		open += sum(stats, "upstream_rq_active") + sum(stats, "upstream_rq_pending_active")
		// A stream is open to its client, to the application and to its replica.
		open -= 2*len(rig.streams.bodies) + rig.streams.followed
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
	text := rig.runOnStore("inspect", "--store-timeout", faultTimeout.String(), "--json", "sub="+subject)
	var buckets []struct {
		Class string `json:"class"`
		Used  int    `json:"used"`
	}
	testbed.NoError(rig.t, json.Unmarshal([]byte(text), &buckets))
	used := map[string]int{}
	for _, bucket := range buckets {
		used[bucket.Class] = bucket.Used
	}
	return used
}
