package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"envoy-rls/internal/display"
	"envoy-rls/test/process"
)

const replayPolicy = `
domain: shop
classes:
  api: { routes: [/*], anonymous: unlimited, limits: [{ per: sub, limit: 100, window: 1m }] }
  search: { routes: [GET /search], anonymous: unlimited, limits: [{ per: sub, limit: 30, window: 1m }] }
`

// logLine has places for the duration, the path, the start time and the user.
const logLine = `{"body":null,"client_id":null,"duration":%d,"host":"api.example.com",` +
	`"iss":"https://auth.example.com","method":"GET","org_id":null,"owner_id":null,"path":%q,` +
	`"remote_address":"192.0.2.1","response_code":200,"response_code_details":"via_upstream",` +
	`"route_class":null,"start_time":%q,"sub":"user-%d","token_id":null,"trust_tier":null}` + "\n"

func measureReplay(title string) error {
	const row = "%-28s %10s %8s %9s\n"
	fmt.Printf("\n"+row, strings.ToUpper(title), "lines", "seconds", "peak MiB")
	r := newRig()
	defer r.close()
	policy := r.write(policyFile, replayPolicy)
	if r.err != nil {
		return r.err
	}
	log := filepath.Join(r.dir, "access.log")
	for _, lines := range []int{1_000_000, 3_000_000} {
		if err := writeLog(log, lines); err != nil {
			return err
		}
		command := exec.Command(serviceBinary, "replay", "--policy", policy, "--html", cmp.Or(*page, os.DevNull), log)
		began := time.Now()
		peak, err := peakMemoryOf(command)
		if err != nil {
			return err
		}
		seconds := fmt.Sprintf("%.1f", time.Since(began).Seconds())
		fmt.Printf(row, serviceName, display.Number(int64(lines)), seconds, inMiB(peak))
	}
	return nil
}

// writeLog makes up traffic of which a few callers have far more than the rest.
func writeLog(path string, lines int) error {
	const (
		callers          = 10_000
		timeBetweenLines = 20 * time.Millisecond
		mostOutOfOrder   = time.Minute
		longestMillis    = 200
	)
	routes := []string{"/items", "/items/7", "/cart", "/search"}
	midnight := time.Date(2027, time.March, 1, 0, 0, 0, 0, time.UTC)
	random := rand.New(rand.NewPCG(1, 1))
	users := rand.NewZipf(random, 1.1, 2, callers-1)

	file, err := os.Create(path)
	if err != nil {
		return err
	}
	output := bufio.NewWriter(file)
	for i := range lines {
		offset := time.Duration(random.Int64N(int64(mostOutOfOrder)))
		startTime := midnight.Add(time.Duration(i)*timeBetweenLines + offset).Format(time.RFC3339Nano)
		millis := random.IntN(longestMillis)
		route := routes[random.IntN(len(routes))]
		fmt.Fprintf(output, logLine, millis, route, startTime, users.Uint64())
	}
	return errors.Join(output.Flush(), file.Close())
}

// peakMemoryOf watches a command until it ends. The figure that Linux gives afterwards would include our own memory.
func peakMemoryOf(command *exec.Cmd) (peak uint64, err error) {
	const lookEvery = 100 * time.Millisecond
	p, err := process.Start(command)
	if err != nil {
		return 0, err
	}
	for {
		if usage, err := p.Usage(); err == nil {
			peak = max(peak, usage.PeakResident)
		}
		status, stillRuns := p.Wait(lookEvery)
		if stillRuns != nil {
			continue
		}
		if status != 0 {
			return 0, errors.New(p.Output())
		}
		return peak, nil
	}
}
