//go:build !linux

package process

import "os/exec"

// endWithParent needs Linux.
func endWithParent(*exec.Cmd) {}
