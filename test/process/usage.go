package process

import (
	"time"

	"github.com/prometheus/procfs"
)

// Usage is what a process has spent. It can be read only on Linux.
type Usage struct {
	CPU time.Duration
	// Resident and PeakResident are in bytes.
	Resident, PeakResident uint64
}

// Usage reads the child's figures so far.
func (p *Process) Usage() (Usage, error) {
	proc, err := procfs.NewProc(p.PID())
	if err != nil {
		return Usage{}, err
	}
	stat, err := proc.Stat()
	if err != nil {
		return Usage{}, err
	}
	status, err := proc.NewStatus()
	if err != nil {
		return Usage{}, err
	}
	return Usage{
		CPU:          time.Duration(stat.CPUTime() * float64(time.Second)),
		Resident:     status.VmRSS,
		PeakResident: status.VmHWM,
	}, nil
}
