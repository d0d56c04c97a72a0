package reload_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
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

func TestEveryKindOfChangeAppliesOnceWithinTwoSeconds(t *testing.T) {
	dir := t.TempDir()
	at := func(name string) string { return filepath.Join(dir, name) }
	write := func(name, text string) func() error {
		return func() error { return os.WriteFile(at(name), []byte(text), 0o600) }
	}
	testbed.WriteFile(t, at("..v1/a.yaml"), policy("v1"))
	testbed.WriteFile(t, at("..v2/a.yaml"), policy("v2"))
	if err := errors.Join(os.Symlink("..v1", at("..data")), os.Symlink("..data/a.yaml", at("a.yaml"))); err != nil {
		t.Fatal(err)
	}
	watcher, set, err := reload.Load(dir)
	if err != nil || len(set.Policies) != 1 {
		t.Fatal(set, err)
	}

	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		signals, outcomes := make(chan os.Signal, 1), make(chan string, 10)
		go watcher.Run(ctx, signals, func(set *descriptors.Set, err error) {
			if err != nil {
				outcomes <- "error"
				return
			}
			var domains []string
			for _, policy := range set.Policies {
				domains = append(domains, policy.Domain)
			}
			outcomes <- strings.Join(domains, "+")
		})
		for i, step := range []struct {
			change func() error
			want   string
		}{
			{func() error { return nil }, ""},
			{func() error {
				return errors.Join(os.Symlink("..v2", at("..new")), os.Rename(at("..new"), at("..data")))
			}, "v2"},
			{write("b.yml", policy("b1")), "b1+v2"},
			{write("b.yml", policy("b2")), "b2+v2"},
			{write("b.yml", policy("b2")), ""},
			{func() error { return errors.Join(write("tmp", policy("b3"))(), os.Rename(at("tmp"), at("b.yml"))) }, "b3+v2"},
			{write("b.yml", ""), "error"},
			{func() error { return os.Remove(at("b.yml")) }, "v2"},
			{func() error { signals <- syscall.SIGHUP; return nil }, "v2"},
			{func() error { return os.Remove(at("a.yaml")) }, "error"},
		} {
			if err := step.change(); err != nil {
				t.Fatal(err)
			}
			time.Sleep(2 * time.Second)
			var got []string
			for len(outcomes) > 0 {
				got = append(got, <-outcomes)
			}
			if strings.Join(got, " ") != step.want {
				t.Errorf("step %d: got %q, want %q", i+1, got, step.want)
			}
		}
	})
}
