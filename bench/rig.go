package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"

	"envoy-rls/test/process"
)

// rig is the servers of one run. It keeps its first error, and does nothing more after that.
type rig struct {
	dir                   string
	service, redis, envoy *process.Process
	err                   error
}

func newRig() *rig {
	r := &rig{}
	r.dir, r.err = os.MkdirTemp("", "envoy-rls-bench")
	return r
}

func (r *rig) close() {
	for _, p := range []*process.Process{r.envoy, r.service, r.redis} {
		if p != nil {
			p.Stop()
		}
	}
	_ = os.RemoveAll(r.dir)
}

func (r *rig) address() string {
	address, err := process.FreeAddress()
	r.err = errors.Join(r.err, err)
	return address
}

func (r *rig) write(name, content string) string {
	path := filepath.Join(r.dir, name)
	if r.err == nil {
		r.err = errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600))
	}
	return path
}

func (r *rig) start(command *exec.Cmd, address string) (p *process.Process) {
	if r.err == nil {
		if p, r.err = process.Start(command); r.err == nil {
			r.err = p.AwaitListening(address)
		}
	}
	return p
}

func (r *rig) startRedis() (address string) {
	address = r.address()
	r.redis = r.start(exec.Command(redisBinary, "--bind", "127.0.0.1", "--port", process.Port(address), "--save", "", "--dir", r.dir), address)
	return address
}

// startService uses the default settings.
func (r *rig) startService(binary, policy string, onRedis bool) (address string) {
	address = r.address()
	store := "--store=memory"
	if onRedis {
		store = "--redis-url=redis://" + r.startRedis()
	}
	r.service = r.start(exec.Command(binary, "serve", "--policy", r.write("policy.yaml", policy), "--grpc", address, "--http", r.address(), store), address)
	return address
}

// usage is zero for a process that the run does not have.
func (r *rig) usage(p *process.Process) (usage process.Usage) {
	if p != nil && r.err == nil {
		usage, r.err = p.Usage()
	}
	return usage
}
