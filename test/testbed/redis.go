package testbed

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"envoy-rls/test/process"
)

// Redis is a running server.
type Redis struct {
	*process.Process
	Address string
	Client  *redis.Client

	command []string
}

// URL is the server's address as --redis-url takes it.
func (r *Redis) URL() string { return "redis://" + r.Address }

// Do runs a command, and fails the test on an error.
func (r *Redis) Do(t testing.TB, command string) string {
	t.Helper()
	var words []any
	for word := range strings.FieldsSeq(command) {
		words = append(words, word)
	}
	reply, err := r.Client.Do(context.Background(), words...).Result()
	if err != nil {
		t.Fatalf("%s: %v", command, err)
	}
	return fmt.Sprint(reply)
}

// AwaitReply repeats a command until its reply holds want.
func (r *Redis) AwaitReply(t testing.TB, command, want string) {
	t.Helper()
	Eventually(t, 30*time.Second, func() error {
		if reply := r.Do(t, command); !strings.Contains(reply, want) {
			return fmt.Errorf("%s lacks %s: %s", command, want, reply)
		}
		return nil
	})
}

// RedisOptions has a working zero value.
type RedisOptions struct {
	// Program is redis-server unless set.
	Program string
	// Address is a free one unless set.
	Address string
	// Config is lines for the configuration file.
	Config   []string
	Sentinel bool
}

// StartRedis runs a server until the test ends.
func StartRedis(t testing.TB, options RedisOptions) *Redis {
	t.Helper()
	if options.Program == "" {
		options.Program = "redis-server"
	}
	if options.Address == "" {
		options.Address = FreeAddress(t)
	}
	dir := t.TempDir()
	config := append([]string{"bind 127.0.0.1", "port " + process.Port(options.Address), "dir " + dir}, options.Config...)
	arguments := []string{filepath.Join(dir, "redis.conf")}
	if options.Sentinel {
		arguments = append(arguments, "--sentinel")
	} else {
		config = append(config, `save ""`, "repl-diskless-sync-delay 0")
	}
	if err := os.WriteFile(arguments[0], []byte(strings.Join(config, "\n")), 0o600); err != nil {
		t.Fatal(err)
	}
	r := &Redis{
		command: append([]string{Program(t, options.Program)}, arguments...),
		Address: options.Address,
		Client:  redis.NewClient(&redis.Options{Addr: options.Address, Protocol: 2}),
	}
	t.Cleanup(func() { _ = r.Client.Close() })
	r.start(t)
	return r
}

func (r *Redis) start(t testing.TB) {
	t.Helper()
	r.Process = Start(t, exec.Command(r.command[0], r.command[1:]...))
	if err := r.AwaitListening(r.Address); err != nil {
		t.Fatal(err)
	}
}

// Restart stops the server and starts it again, with its data.
func (r *Redis) Restart(t testing.TB) {
	t.Helper()
	_ = r.Client.ShutdownSave(context.Background()) // The server ends without a reply.
	if _, err := r.Wait(time.Minute); err != nil {
		t.Fatal(err)
	}
	r.start(t)
}

// StartReplica runs a replica of primary, and waits until it follows.
func StartReplica(t testing.TB, primary *Redis) *Redis {
	t.Helper()
	replica := StartRedis(t, RedisOptions{Config: []string{"replicaof 127.0.0.1 " + process.Port(primary.Address)}})
	replica.AwaitReply(t, "INFO replication", "master_link_status:up")
	return replica
}

// StartSentinel watches primary under the name "main".
func StartSentinel(t testing.TB, primary *Redis) *Redis {
	t.Helper()
	return StartRedis(t, RedisOptions{Sentinel: true, Config: []string{
		"sentinel monitor main 127.0.0.1 " + process.Port(primary.Address) + " 1",
		"sentinel down-after-milliseconds main 1000",
		"sentinel failover-timeout main 3000",
	}})
}

// StartCluster runs three primaries, followed by a replica of each if asked.
func StartCluster(t testing.TB, withReplicas bool) []*Redis {
	t.Helper()
	var nodes []*Redis
	count, firstBus := 3, ""
	if withReplicas {
		count = 6
	}
	for i := range count {
		bus := process.Port(FreeAddress(t))
		node := StartRedis(t, RedisOptions{Config: []string{
			"cluster-enabled yes", "cluster-port " + bus, "cluster-node-timeout 1500", "cluster-require-full-coverage no",
			"cluster-replica-validity-factor 0",
		}})
		node.Do(t, fmt.Sprint("CLUSTER SET-CONFIG-EPOCH ", i+1))
		if i < 3 {
			node.Do(t, fmt.Sprint("CLUSTER ADDSLOTSRANGE ", i*16384/3, " ", (i+1)*16384/3-1))
		}
		if nodes = append(nodes, node); i == 0 {
			firstBus = bus
		} else {
			node.Do(t, "CLUSTER MEET 127.0.0.1 "+process.Port(nodes[0].Address)+" "+firstBus)
		}
	}
	for i, replica := range nodes[3:] {
		id := nodes[i].Do(t, "CLUSTER MYID")
		replica.AwaitReply(t, "CLUSTER NODES", id)
		replica.Do(t, "CLUSTER REPLICATE "+id)
		replica.AwaitReply(t, "INFO replication", "master_link_status:up")
	}
	for _, node := range nodes {
		node.AwaitReply(t, "CLUSTER INFO", "cluster_state:ok")
		node.AwaitReply(t, "CLUSTER INFO", "cluster_slots_ok:16384")
		Eventually(t, 30*time.Second, func() error {
			if strings.Count(node.Do(t, "CLUSTER NODES"), "slave") != count-3 {
				return errors.New("a node does not know every replica")
			}
			return nil
		})
	}
	return nodes
}
