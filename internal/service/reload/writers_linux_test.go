package reload_test

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"envoy-rls/internal/service/reload"
	"envoy-rls/test/testbed"
)

// writeFirstHalf replaces the file's content with one policy, and leaves it open.
func writeFirstHalf(t *testing.T, path string) *os.File {
	file, err := os.Create(path)
	must(t, err)
	fmt.Fprintln(file, policy("first"))
	return file
}

func TestAChangeWaitsForItsWriterToClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		target := testbed.WriteFile(t, filepath.Join(t.TempDir(), "target"), policy("old"))
		path := filepath.Join(t.TempDir(), "policy.yaml")
		must(t, os.Symlink(target, path))
		watcher, _, err := reload.Load(path)
		must(t, err)
		r := start(t, watcher)

		file := writeFirstHalf(t, path)
		r.signals <- syscall.SIGHUP
		r.expect("half written", 10*time.Second)
		fmt.Fprintln(file, "---\n"+policy("second"))
		must(t, file.Close())
		r.expect("closed", 2*time.Second, loaded("first", "second"))

		file = writeFirstHalf(t, path)
		defer file.Close()
		r.expect("left open", 29*time.Second)
		r.expect("left open for good", 3*time.Second, loaded("first"))
	})
}
