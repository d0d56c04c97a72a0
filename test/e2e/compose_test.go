package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"envoy-rls/descriptors/load"
	"envoy-rls/test/process"
	"envoy-rls/test/testbed"
)

type composeService struct {
	Command     []string
	Environment map[string]string
	Ports       []struct {
		HostIP string `json:"host_ip"`
	}
	Volumes []struct{ Source string }
}

func composeServices(t *testing.T) map[string]composeService {
	var project struct{ Services map[string]composeService }
	text := output(t, testbed.Program(t, "docker-compose"),
		"--file", filepath.Join(testbed.Root(), "examples/compose/compose.yaml"), "--profile", "monitoring", "config", "--format", "json")
	if err := json.Unmarshal([]byte(text), &project); err != nil {
		t.Fatal(err)
	}
	testbed.Equal(t, "services", len(project.Services), 7)
	for name, service := range project.Services {
		for _, port := range service.Ports {
			testbed.Equal(t, name+" publishes on", port.HostIP, "127.0.0.1")
		}
		for _, volume := range service.Volumes {
			if _, err := os.Stat(volume.Source); err != nil {
				t.Error(err)
			}
		}
	}
	return project.Services
}

// network maps each address in the example to a free one on loopback.
type network map[string]string

func (n network) rewrite(text string) string {
	for inside, outside := range n {
		host, port, _ := strings.Cut(inside, ":")
		text = strings.ReplaceAll(text, inside, outside)
		text = regexp.MustCompile(`address: "?`+host+`"?, port_value: `+port).ReplaceAllString(text, "address: 127.0.0.1, port_value: "+process.Port(outside))
	}
	return text
}

func fingerprintOf(t *testing.T, policy string) string {
	set, err := load.Parse(load.File{Content: []byte(policy)})
	if err != nil {
		t.Fatal(err)
	}
	return set.Policies[0].Fingerprint
}

// There is no Docker engine to test on, so each service of the example runs as a native process.
func TestTheComposeTour(t *testing.T) {
	t.Parallel()
	services, n := composeServices(t), network{}
	for _, address := range strings.Fields("0.0.0.0:10000 0.0.0.0:9901 rls-1:8081 rls-1:8080 rls-2:8081 rls-2:8080 redis:6379 sample:3000 sample:9000") {
		n[address] = testbed.FreeAddress(t)
	}
	s := &stack{t: t, dir: t.TempDir(), gateway: n["0.0.0.0:10000"], admin: n["0.0.0.0:9901"]}
	policy := testbed.ReadFile(t, "examples/compose/policy/policy.yaml")
	testbed.WriteFile(t, filepath.Join(s.dir, "policy/policy.yaml"), n.rewrite(policy))

	redis := testbed.Start(t, exec.Command(testbed.Program(t, "redis-server"),
		append(services["redis"].Command, "--bind", "127.0.0.1", "--port", process.Port(n["redis:6379"]))...))
	sample := testbed.Start(t, exec.Command(binary("sample"),
		strings.Fields(n.rewrite(strings.ReplaceAll(strings.Join(services["sample"].Command, " "), " :", " sample:")))...))
	if err := errors.Join(redis.AwaitListening(n["redis:6379"]), sample.AwaitListening(n["sample:9000"])); err != nil {
		t.Fatal(err)
	}
	var environment []string
	for _, name := range []string{"rls-1", "rls-2"} {
		image := regexp.MustCompile(`(?m)^ENV (.*)`).FindStringSubmatch(testbed.ReadFile(t, "Dockerfile"))[1]
		image = strings.NewReplacer("=:", "="+name+":", "/etc/envoy-rls", filepath.Join(s.dir, "policy")).Replace(image)
		environment = append(strings.Fields(n.rewrite(image)), "ENVOY_RLS_STORE_TIMEOUT=5s", "PATH="+os.Getenv("PATH"))
		for variable, value := range services[name].Environment {
			environment = append(environment, variable+"="+n.rewrite(value))
		}
		command := exec.Command(binary("envoy-rls"), services[name].Command...)
		command.Env = environment
		if err := testbed.Start(t, command).AwaitOK("http://" + n[name+":8080"] + "/readyz"); err != nil {
			t.Fatal(err)
		}
	}
	config := n.rewrite(testbed.ReadFile(t, "examples/compose/envoy.yaml"))
	s.startEnvoy(newestEnvoy, strings.Replace(config, fingerprintOf(t, policy), fingerprintOf(t, n.rewrite(policy)), 1))

	native := strings.NewReplacer("127.0.0.1:9000", n["sample:9000"], "127.0.0.1:10000", s.gateway,
		"docker compose exec rls-1 /envoy-rls", binary("envoy-rls"), "docker compose stop redis", fmt.Sprint("kill -9 ", redis.PID()))
	followTour(t, s.dir, environment, native.Replace(testbed.ReadFile(t, "examples/compose/README.md")))
}

// followTour runs the page's sh blocks in one shell. Each comment in a block must be in that block's output.
func followTour(t *testing.T, dir string, environment []string, page string) {
	const separator = "--- next ---"
	blocks, script := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(page, -1), ""
	for _, block := range blocks {
		script += block[1] + "echo '" + separator + "'\n"
	}
	shell := exec.CommandContext(t.Context(), "bash", "-e", "-c", script)
	shell.Dir, shell.Env = dir, environment
	printed, err := shell.CombinedOutput()
	if err != nil || len(blocks) < 7 {
		t.Fatalf("%d blocks: %v\n%s", len(blocks), err, printed)
	}
	for i, block := range blocks {
		for _, comment := range regexp.MustCompile(`(?m)^# (.*)`).FindAllStringSubmatch(block[1], -1) {
			testbed.Contains(t, strings.Split(string(printed), separator)[i], comment[1])
		}
	}
}

func TestTheDemo(t *testing.T) {
	t.Parallel()
	printed := output(t, binary("demo"), "-service", binary("envoy-rls"), "-envoy", testbed.Program(t, oldestEnvoy))
	testbed.Contains(t, printed, "429  RateLimit-Remaining: 0", "Retry-After: ", "split it")
}
