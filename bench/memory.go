package main

import (
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"envoy-rls/internal/display"
)

// measureMemory has each of many callers make one call.
func measureMemory(title string) error {
	const layout = "%-28s %10s %17s %10s %15s\n"
	fmt.Printf("\n"+layout, strings.ToUpper(title), "callers", "service peak MiB", "Redis MiB", "bytes a caller")
	for _, onRedis := range []bool{true, false} {
		for _, callers := range []int64{100_000, 1_000_000} {
			r := newRig()
			address := r.startService(serviceBinary, workload{entries: one, limit: 60, window: time.Hour}.policy(), onRedis)
			empty := r.usage(r.redis).Resident
			var sent atomic.Int64
			next := func() []byte {
				if caller := sent.Add(1); caller <= callers {
					return frame("sub=u#", int(caller))
				}
				return nil
			}
			if r.err == nil {
				_, r.err = together(2, func() (tally, error) { return drive(address, 64, next) })
			}
			service, redis := r.usage(r.service).PeakResident, r.usage(r.redis).Resident
			if r.close(); r.err != nil {
				return r.err
			}
			if onRedis {
				fmt.Printf(layout, oursName, display.Number(callers), fmt.Sprint(service>>20), fmt.Sprint(redis>>20), fmt.Sprint(int64(redis-empty)/callers))
			} else {
				fmt.Printf(layout, oursName+", in memory", display.Number(callers), fmt.Sprint(service>>20), "", "")
			}
		}
	}
	return nil
}
