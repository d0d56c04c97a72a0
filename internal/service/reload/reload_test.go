package reload_test

import (
	"os"
	"path/filepath"
	"reflect"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"envoy-rls/descriptors"
	"envoy-rls/internal/service/reload"
	"envoy-rls/test/testbed"
)

func policy(domain string) string {
	return "domain: " + domain + "\nclasses: { api: { routes: [/*], limits: [{ per: ip, limit: 1, window: 1m }] } }"
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// result is what one reload came to.
type result struct {
	domains  []string
	rejected bool
}

var rejected = result{rejected: true}

func loaded(domains ...string) result { return result{domains: domains} }

// running is a Watcher that runs until its test ends.
type running struct {
	t       *testing.T
	signals chan os.Signal
	results chan result
}

// start needs the simulated time of synctest.
func start(t *testing.T, watcher *reload.Watcher) *running {
	r := &running{t: t, signals: make(chan os.Signal, 1), results: make(chan result, 10)}
	go watcher.Run(t.Context(), r.signals, r.record)
	synctest.Wait()
	return r
}

func (r *running) record(set *descriptors.Set, err error) {
	if err != nil {
		r.results <- rejected
		return
	}
	var domains []string
	for _, policy := range set.Policies {
		domains = append(domains, policy.Domain)
	}
	r.results <- loaded(domains...)
}

// expect lets time pass, and checks that exactly these reloads happened.
func (r *running) expect(what string, within time.Duration, want ...result) {
	r.t.Helper()
	time.Sleep(within)
	var got []result
	for len(r.results) > 0 {
		got = append(got, <-r.results)
	}
	if !reflect.DeepEqual(got, want) {
		r.t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func TestEveryKindOfChangeAppliesOnceWithinTwoSeconds(t *testing.T) {
	const within = 2 * time.Second
	dir := t.TempDir()
	at := func(name string) string { return filepath.Join(dir, name) }
	// This is how Kubernetes mounts a ConfigMap.
	testbed.WriteFile(t, at("..v1/a.yaml"), policy("v1"))
	testbed.WriteFile(t, at("..v2/a.yaml"), policy("v2"))
	must(t, os.Symlink("..v1", at("..data")))
	must(t, os.Symlink("..data/a.yaml", at("a.yaml")))
	watcher, set, err := reload.Load(dir)
	must(t, err)
	testbed.Equal(t, "policies", len(set.Policies), 1)

	synctest.Test(t, func(t *testing.T) {
		r := start(t, watcher)
		r.expect("no change", within)

		must(t, os.Symlink("..v2", at("..new")))
		must(t, os.Rename(at("..new"), at("..data")))
		r.expect("a new ConfigMap", within, loaded("v2"))

		testbed.WriteFile(t, at("b.yml"), policy("b1"))
		r.expect("a new file", within, loaded("b1", "v2"))

		testbed.WriteFile(t, at("b.yml"), policy("b2"))
		r.expect("a write in place", within, loaded("b2", "v2"))

		testbed.WriteFile(t, at("b.yml"), policy("b2"))
		r.expect("the same content", within)

		testbed.WriteFile(t, at("tmp"), policy("b3"))
		must(t, os.Rename(at("tmp"), at("b.yml")))
		r.expect("a rename over the file", within, loaded("b3", "v2"))

		testbed.WriteFile(t, at("b.yml"), "")
		r.expect("an empty file", within, rejected)

		must(t, os.Remove(at("b.yml")))
		r.expect("a file removed", within, loaded("v2"))

		r.signals <- syscall.SIGHUP
		r.expect("a signal", within, loaded("v2"))

		must(t, os.Remove(at("a.yaml")))
		r.expect("the last file removed", within, rejected)
	})
}
