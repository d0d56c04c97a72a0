package process

import "os/exec"

// EnvoyCommand runs Envoy so that any number can run side by side.
// Its admin page /ready answers once the first health checks and key fetches are done.
func EnvoyCommand(program, configFile string, more ...string) *exec.Cmd {
	cmd := exec.Command(program, "--config-path", configFile, "--disable-hot-restart", "--log-level", "warn")
	cmd.Args = append(cmd.Args, more...)
	return cmd
}
