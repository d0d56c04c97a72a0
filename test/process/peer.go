package process

import "net"

// RatelimitEnvironment runs envoyproxy/ratelimit on loopback, with its rules in dir/rl/config and no statistics.
func RatelimitEnvironment(dir, redis, grpc, http, debug string) []string {
	environment := []string{
		"USE_STATSD=false", "DISABLE_STATS=true", "LOG_LEVEL=error", "REDIS_SOCKET_TYPE=tcp", "REDIS_URL=" + redis,
		"RUNTIME_ROOT=" + dir, "RUNTIME_SUBDIRECTORY=rl", "RUNTIME_WATCH_ROOT=false",
	}
	for prefix, address := range map[string]string{"GRPC_": grpc, "": http, "DEBUG_": debug} {
		host, port, _ := net.SplitHostPort(address)
		environment = append(environment, prefix+"HOST="+host, prefix+"PORT="+port)
	}
	return environment
}
