package reload_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"envoy-rls/descriptors"
	"envoy-rls/internal/service/reload"
	"envoy-rls/test/testbed"
)

func TestAChangeWaitsForItsWriterToClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		target := testbed.WriteFile(t, filepath.Join(t.TempDir(), "target"), policy("old"))
		path := filepath.Join(t.TempDir(), "policy.yaml")
		if err := os.Symlink(target, path); err != nil {
			t.Fatal(err)
		}
		watcher, _, err := reload.Load(path)
		if err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		signals, domains := make(chan os.Signal, 1), make(chan int, 10)
		go watcher.Run(ctx, signals, func(set *descriptors.Set, _ error) { domains <- len(set.Policies) })
		expect := func(what string, after time.Duration, want ...int) {
			time.Sleep(after)
			var got []int
			for len(domains) > 0 {
				got = append(got, <-domains)
			}
			testbed.Equal(t, what, fmt.Sprint(got), fmt.Sprint(want))
		}
		writeHalf := func() *os.File {
			file, err := os.Create(path)
			if err != nil {
				t.Fatal(err)
			}
			fmt.Fprintln(file, policy("first"))
			return file
		}
		synctest.Wait()

		file := writeHalf()
		signals <- syscall.SIGHUP
		expect("half written", 10*time.Second)
		fmt.Fprintln(file, "---\n"+policy("second"))
		if err := file.Close(); err != nil {
			t.Fatal(err)
		}
		expect("closed", 2*time.Second, 2)

		file = writeHalf()
		defer file.Close()
		expect("left open", 29*time.Second)
		expect("left open for good", 3*time.Second, 1)
	})
}
