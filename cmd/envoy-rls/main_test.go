package main

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/spf13/cobra"

	"envoy-rls/descriptors"
	"envoy-rls/descriptors/load"
	"envoy-rls/internal/limiter"
	"envoy-rls/internal/telemetry/counters"
	"envoy-rls/test/testbed"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"envoy-rls": main}) }

func runScripts(t *testing.T, dir string, variables ...string) {
	testscript.Run(t, testscript.Params{
		Dir: dir, RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			// The race detector otherwise waits a second at each exit.
			env.Vars = append(append(env.Vars, "EXAMPLES="+filepath.Join(testbed.Root(), "examples"), "GORACE=atexit_sleep_ms=0"), variables...)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
	})
}

// exits runs envoy-rls with the arguments after the first, which is the status that it must end with.
func exits(ts *testscript.TestScript, _ bool, arguments []string) {
	status := 0
	err := ts.Exec("envoy-rls", arguments[1:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status, err = exit.ExitCode(), nil
	}
	if ts.Check(err); strconv.Itoa(status) != arguments[0] {
		ts.Fatalf("the exit status is %d", status)
	}
}

func TestCommands(t *testing.T) { runScripts(t, "testdata", "NOWHERE="+testbed.FreeAddress(t)) }

func TestCommandsOnAStore(t *testing.T) {
	server := testbed.StartRedis(t, testbed.RedisOptions{})
	var flags storeFlags
	command := &cobra.Command{}
	flags.add(command)
	if err := command.ParseFlags([]string{"--redis-url", server.URL(), "--key-secret", "secret"}); err != nil {
		t.Fatal(err)
	}
	counts, err := flags.openShared()
	if err != nil {
		t.Fatal(err)
	}
	defer counts.Close()
	set, err := load.Policies("testdata/store/policy.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var recorder counters.Recorder
	l := limiter.New(set, limiter.Options{Store: counts, Observers: []limiter.Observer{&recorder}})
	for _, user := range []string{"alice", "alice", "alice", "bob"} {
		l.Decide(t.Context(), requestOf(set.Policies[0], descriptors.StageLimit, descriptors.Entries{{Key: "sub", Value: user}}))
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	recorder.Run(ended, counts)
	policy, _ := filepath.Abs("testdata/store/policy.yaml")
	runScripts(t, "testdata/store", "ENVOY_RLS_REDIS_URL="+server.URL(), "ENVOY_RLS_KEY_SECRET=secret", "ENVOY_RLS_POLICY="+policy)
}

func TestEveryCommandHasAnExample(t *testing.T) {
	commands := newRootCommand().Commands()
	for i := 0; i < len(commands); i++ {
		if command := commands[i]; command.HasSubCommands() {
			commands = append(commands, command.Commands()...)
		} else if command.Example == "" && command.Name() != "version" {
			t.Errorf("%s has no example", command.CommandPath())
		}
	}
}
