//go:build !linux

package reload

import "envoy-rls/descriptors/load"

// writers knows of no file that is being written, since only Linux reports when a writer closes one.
type writers struct{}

func newWriters() *writers { return &writers{} }

func (*writers) close() {}

func (*writers) watch([]load.File) {}

func (*writers) busy() bool { return false }
