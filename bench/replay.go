package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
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

// writeLog makes up traffic from 10,000 callers, of whom a few are far busier than the rest.
// Lines are up to a minute out of order.
func writeLog(w io.Writer, lines int) error {
	random, output := rand.New(rand.NewPCG(1, 1)), bufio.NewWriter(w)
	callers, midnight := rand.NewZipf(random, 1.1, 2, 9999), time.Date(2027, time.March, 1, 0, 0, 0, 0, time.UTC)
	for i := range lines {
		at := midnight.Add(time.Duration(i)*20*time.Millisecond + time.Duration(random.Int64N(int64(time.Minute))))
		fmt.Fprintf(output, `{"body":null,"client_id":null,"duration":%d,"host":"api.example.com","iss":"https://auth.example.com","method":"GET",`+
			`"org_id":null,"owner_id":null,"path":%q,"remote_address":"192.0.2.1","response_code":200,"response_code_details":"via_upstream",`+
			`"route_class":null,"start_time":%q,"sub":"user-%d","token_id":null,"trust_tier":null}`+"\n",
			random.IntN(200), []string{"/items", "/items/7", "/cart", "/search"}[random.IntN(4)], at.Format(time.RFC3339Nano), callers.Uint64())
	}
	return output.Flush()
}

// peakOf watches a command's memory until it ends. The figure that Linux gives afterwards would include ours.
func peakOf(command *exec.Cmd) (peak uint64, err error) {
	p, err := process.Start(command)
	if err != nil {
		return 0, err
	}
	for {
		if usage, err := p.Usage(); err == nil {
			peak = max(peak, usage.PeakResident)
		}
		if status, running := p.Wait(100 * time.Millisecond); running == nil && status != 0 {
			return 0, errors.New(p.Output())
		} else if running == nil {
			return peak, nil
		}
	}
}

func measureReplay(title string) error {
	const layout = "%-28s %10s %8s %9s\n"
	fmt.Printf("\n"+layout, strings.ToUpper(title), "lines", "seconds", "peak MiB")
	r := newRig()
	defer r.close()
	for _, lines := range []int{1_000_000, 3_000_000} {
		log, err := os.Create(r.write("access.log", ""))
		if err != nil {
			return err
		}
		if err := errors.Join(writeLog(log, lines), log.Close()); err != nil {
			return err
		}
		command := exec.Command(serviceBinary, "replay", "--policy", r.write("policy.yaml", replayPolicy), "--html", cmp.Or(*page, os.DevNull), log.Name())
		began := time.Now()
		peak, err := peakOf(command)
		if err != nil {
			return err
		}
		fmt.Printf(layout, oursName, display.Number(int64(lines)), fmt.Sprintf("%.1f", time.Since(began).Seconds()),
			fmt.Sprint(peak>>20))
	}
	return nil
}
