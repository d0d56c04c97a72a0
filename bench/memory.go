package main

import (
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"envoy-rls/internal/display"
)

const memoryRow = "%-28s %10s %17s %10s %15s\n"

func measureMemory(title string) error {
	fmt.Printf("\n"+memoryRow, strings.ToUpper(title), "callers", "service peak MiB", "Redis MiB", "bytes a caller")
	servers := []server{
		envoyRLS(serviceName, serviceBinary, onRedis),
		envoyRLS(inMemoryName, serviceBinary, inMemory),
	}
	for _, s := range servers {
		for _, callers := range []int64{100_000, 1_000_000} {
			if err := printMemoryRow(s, callers); err != nil {
				return err
			}
		}
	}
	return nil
}

// printMemoryRow has each caller make one call.
func printMemoryRow(s server, callers int64) error {
	r := newRig()
	defer r.close()
	w := workload{keys: oneKey, limit: 60, window: time.Hour}
	address := s.start(r, w)
	emptyRedis := r.usage(r.redis).Resident
	if r.err != nil {
		return r.err
	}

	var sent atomic.Int64
	next := func() []byte {
		caller := sent.Add(1)
		if caller > callers {
			return nil
		}
		return grpcMessage(w.request(s, int(caller)))
	}
	_, r.err = onConnections(connections, func() (tally, error) { return drive(address, openCalls, next) })
	servicePeak := r.usage(r.service).PeakResident
	fullRedis := r.usage(r.redis).Resident
	if r.err != nil {
		return r.err
	}

	var redisMiB, bytesPerCaller string
	if r.redis != nil {
		redisMiB = inMiB(fullRedis)
		bytesPerCaller = fmt.Sprint(int64(fullRedis-emptyRedis) / callers)
	}
	fmt.Printf(memoryRow, s.name, display.Number(callers), inMiB(servicePeak), redisMiB, bytesPerCaller)
	return nil
}

func inMiB(bytes uint64) string { return fmt.Sprint(bytes >> 20) }
