// Command demo starts Envoy, the service and a sample application on loopback, and shows limits at work.
package main

import (
	"context"
	"flag"
	"fmt"
	"net/http/httptest"
	"os"
	"os/signal"
	"syscall"

	"envoy-rls/test/sample"
)

var (
	serviceBinary = flag.String("service", "envoy-rls", "the service's binary")
	envoyBinary   = flag.String("envoy", "envoy", "Envoy's binary")
	stay          = flag.Bool("stay", false, "print curl lines and keep running, in place of the tour")
)

const instructions = `Envoy is at http://%[1]s. Try:

  TOKEN=$(curl -s '%[2]s/token?sub=alice')
  curl -i -H "Authorization: Bearer $TOKEN" http://%[1]s/hello
  curl -i -H "Authorization: Bearer $TOKEN" http://%[1]s/mcp -d '%[3]s'
  curl -i http://%[1]s/hello

Edit %[4]s, and the change applies within two seconds.
The status page is http://%[5]s. Ctrl-C stops the demo.

`

func main() {
	flag.Parse()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "envoy-rls-demo")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	d := demo{dir: dir, issuer: sample.NewIssuer("demo")}
	application := httptest.NewServer(sample.API())
	defer application.Close()
	tokens := httptest.NewServer(d.issuer)
	defer tokens.Close()
	defer d.stop()
	if err := d.start(application.Listener.Addr().String()); err != nil {
		return err
	}

	if !*stay {
		return d.tour()
	}
	fmt.Printf(instructions, d.gateway, tokens.URL, sample.ToolCalls("hello", 1), d.path(policyFile), d.serviceHTTP)
	<-ctx.Done()
	return nil
}
