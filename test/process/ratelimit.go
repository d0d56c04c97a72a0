package process

import (
	"net"
	"os/exec"
)

// RatelimitRulesDir is where envoyproxy/ratelimit looks for its rules, under Ratelimit.Dir.
const RatelimitRulesDir = "rl/config"

// Ratelimit says how to run envoyproxy/ratelimit.
type Ratelimit struct {
	Program string
	Dir     string
	// Redis is the address of its store, and the others are those that it listens on.
	Redis, GRPC, HTTP, Debug string
}

// Command runs it with no statistics.
func (r Ratelimit) Command() *exec.Cmd {
	cmd := exec.Command(r.Program)
	cmd.Env = []string{
		"USE_STATSD=false", "DISABLE_STATS=true", "LOG_LEVEL=error",
		"REDIS_SOCKET_TYPE=tcp", "REDIS_URL=" + r.Redis,
		"RUNTIME_ROOT=" + r.Dir, "RUNTIME_SUBDIRECTORY=rl", "RUNTIME_WATCH_ROOT=false",
	}
	for prefix, address := range map[string]string{"GRPC_": r.GRPC, "": r.HTTP, "DEBUG_": r.Debug} {
		host, port, _ := net.SplitHostPort(address)
		cmd.Env = append(cmd.Env, prefix+"HOST="+host, prefix+"PORT="+port)
	}
	return cmd
}
