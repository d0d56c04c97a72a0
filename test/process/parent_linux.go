package process

import (
	"os/exec"
	"syscall"
)

// endWithParent keeps a crashed test from leaving servers behind.
func endWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
