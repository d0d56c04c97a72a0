package main

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"envoy-rls/test/process"
)

const floorName, oursName = "floor", "envoy-rls"

// contender starts a server for a workload, and returns its address and the shape of a call to it.
type contender struct {
	name  string
	start func(*rig, workload) (address, shape string)
}

func contenders(wanted *regexp.Regexp) []contender {
	all := []contender{{floorName, startFloor}, {oursName, ours(serviceBinary, true)}, {oursName + ", in memory", ours(serviceBinary, false)}}
	if baselineBinary != "" {
		all = append(all, contender{oursName + ", baseline", ours(baselineBinary, true)})
	}
	if binary := os.Getenv("RATELIMIT_BIN"); binary != "" {
		all = append(all, contender{"envoyproxy/ratelimit", ratelimit(binary)},
			contender{"envoyproxy/ratelimit, tuned", ratelimit(binary, "GOGC=800", "REDIS_PIPELINE_WINDOW=150us", "REDIS_POOL_SIZE=2")})
	}
	if binary := os.Getenv("LIMITADOR_BIN"); binary != "" {
		all = append(all, contender{"Limitador", limitador(binary)})
	}
	return slices.DeleteFunc(all, func(c contender) bool { return c.name != floorName && !wanted.MatchString(c.name) })
}

// each fills format with every entry of the workload, and joins the results.
func (w workload) each(format, separator string) string {
	parts := make([]string, len(w.entries))
	for i, entry := range w.entries {
		parts[i] = strings.ReplaceAll(format, "ENTRY", entry)
	}
	return strings.Join(parts, separator)
}

func startFloor(r *rig, w workload) (address, shape string) {
	address = r.address()
	r.service = r.start(exec.Command(floorBinary, address), address)
	return address, w.each("ENTRY=u#", ",")
}

func (w workload) policy() string {
	return fmt.Sprintf("domain: %s\nclasses: { api: { routes: [/*], anonymous: unlimited, limits: [%s] } }",
		domain, w.each(fmt.Sprintf("{ per: ENTRY, limit: %d, window: %s }", w.limit, w.window), ", "))
}

func ours(binary string, onRedis bool) func(*rig, workload) (string, string) {
	return func(r *rig, w workload) (string, string) {
		return r.startService(binary, w.policy(), onRedis), w.each("ENTRY=u#", ",")
	}
}

func ratelimit(binary string, tuning ...string) func(*rig, workload) (string, string) {
	return func(r *rig, w workload) (string, string) {
		unit := map[time.Duration]string{time.Minute: "minute", time.Hour: "hour"}[w.window]
		r.write("rl/config/rules.yaml", fmt.Sprintf("domain: %s\ndescriptors: [%s]",
			domain, w.each(fmt.Sprintf("{ key: ENTRY, rate_limit: { unit: %s, requests_per_unit: %d } }", unit, w.limit), ", ")))
		address, command := r.address(), exec.Command(binary)
		command.Env = append(process.RatelimitEnvironment(r.dir, r.startRedis(), address, r.address(), r.address()), tuning...)
		r.service = r.start(command, address)
		return address, w.each("ENTRY=u#", ";")
	}
}

func limitador(binary string) func(*rig, workload) (string, string) {
	return func(r *rig, w workload) (string, string) {
		limits := r.write("limits.yaml", w.each(fmt.Sprintf(
			`- { namespace: %s, max_value: %d, seconds: %.0f, conditions: [], variables: ["descriptors[0].ENTRY"] }`, domain, w.limit, w.window.Seconds()), "\n"))
		address := r.address()
		r.service = r.start(exec.Command(binary, "--rls-ip", "127.0.0.1", "--rls-port", process.Port(address),
			"--http-ip", "127.0.0.1", "--http-port", process.Port(r.address()), limits, "redis", "redis://"+r.startRedis()), address)
		return address, w.each("ENTRY=u#", ",")
	}
}
