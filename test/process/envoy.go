package process

import (
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"time"
)

// EnvoyCommand runs Envoy so that any number can run side by side.
func EnvoyCommand(program, configFile string, more ...string) *exec.Cmd {
	return exec.Command(program, append([]string{"--config-path", configFile, "--disable-hot-restart", "--log-level", "warn"}, more...)...)
}

// AwaitOK waits until a GET of url succeeds. For Envoy's /ready that means its first health checks and key fetches are done.
func (p *Process) AwaitOK(url string) error {
	return p.Await(func() error {
		_, err := Get(url)
		return err
	})
}

var client = &http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}

// Get returns the body of a 200 response.
func Get(url string) (string, error) {
	response, err := client.Get(url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s answered %d: %s", url, response.StatusCode, strings.TrimSpace(string(body)))
	}
	return string(body), err
}
