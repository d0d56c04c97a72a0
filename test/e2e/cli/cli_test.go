// Package cli runs the scripts in testdata against the built binary.
//
// They are in testscript's language, with one more command: `exits STATUS ARGUMENTS...` runs envoy-rls,
// which must end with that status.
package cli

import (
	"errors"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"envoy-rls/test/testbed"
)

// binary is the path of the program under test.
var binary string

func TestMain(m *testing.M) {
	dir, err := testbed.Build("./cmd/envoy-rls")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "envoy-rls")
	m.Run()
}

func TestCommands(t *testing.T) {
	runScripts(t, "testdata", "NOWHERE="+testbed.FreeAddress(t))
}

func TestCommandsOnAStore(t *testing.T) {
	policy, err := filepath.Abs("testdata/store/policy.yaml")
	testbed.NoError(t, err)
	environment := []string{
		"ENVOY_RLS_REDIS_URL=" + testbed.StartRedis(t, testbed.RedisOptions{}).URL(),
		"ENVOY_RLS_KEY_SECRET=secret",
		"ENVOY_RLS_POLICY=" + policy,
	}
	serveRequests(t, environment, "alice", "alice", "alice", "bob")
	runScripts(t, "testdata/store", environment...)
}

// serveRequests leaves in the store what a replica writes for one request from each of the users.
func serveRequests(t *testing.T, environment []string, users ...string) {
	grpcAddress := testbed.FreeAddress(t)
	httpAddress := testbed.FreeAddress(t)
	command := exec.Command(binary, "serve",
		"--grpc", grpcAddress, "--http", httpAddress, "--drain", "0s", "--store-timeout", "5s")
	command.Env = environment
	replica := testbed.Start(t, command)
	testbed.NoError(t, replica.AwaitOK("http://"+httpAddress+"/readyz"))

	client := testbed.Dial(t, grpcAddress)
	for _, user := range users {
		client.Ask(t, "shop", "sub="+user)
	}

	// A replica writes the last of its counts as it stops.
	testbed.NoError(t, replica.Signal(syscall.SIGTERM))
	_, err := replica.Wait(time.Minute)
	testbed.NoError(t, err)
}

func runScripts(t *testing.T, dir string, environment ...string) {
	testscript.Run(t, testscript.Params{
		Dir:  dir,
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
		Setup: func(env *testscript.Env) error {
			env.Setenv("EXAMPLES", filepath.Join(testbed.Root(), "examples"))
			env.Vars = append(env.Vars, environment...)
			return nil
		},
	})
}

func exits(script *testscript.TestScript, _ bool, arguments []string) {
	want := arguments[0]
	status := 0
	err := script.Exec(binary, arguments[1:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status = exit.ExitCode()
	} else {
		script.Check(err)
	}
	if strconv.Itoa(status) != want {
		script.Fatalf("the exit status is %d", status)
	}
}
