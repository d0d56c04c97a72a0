// Command demo starts Envoy, the service and a sample application on loopback, and shows limits at work.
package main

import (
	"context"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"

	"envoy-rls/test/process"
	"envoy-rls/test/sample"
)

//go:embed policy.yaml
var policy []byte

var (
	service = flag.String("service", "envoy-rls", "the service's binary")
	envoy   = flag.String("envoy", "envoy", "Envoy's binary")
	stay    = flag.Bool("stay", false, "print curl lines and keep running, in place of the tour")
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

// demo is the running parts.
type demo struct {
	dir                        string
	issuer                     *sample.Issuer
	gateway, admin, grpc, http string
	children                   []*process.Process
}

func run() (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	d := demo{issuer: sample.NewIssuer("demo")}
	if d.dir, err = os.MkdirTemp("", "envoy-rls-demo"); err != nil {
		return err
	}
	defer os.RemoveAll(d.dir)
	api, tokens := httptest.NewServer(sample.API()), httptest.NewServer(d.issuer)
	defer api.Close()
	defer tokens.Close()
	defer d.stop()
	if err := d.start(api.Listener.Addr().String()); err != nil {
		return err
	}
	if !*stay {
		return d.tour()
	}
	fmt.Printf(`Envoy is at http://%[1]s. Try:

  TOKEN=$(curl -s '%[2]s/token?sub=alice')
  curl -i -H "Authorization: Bearer $TOKEN" http://%[1]s/hello
  curl -i -H "Authorization: Bearer $TOKEN" http://%[1]s/mcp -d '%[3]s'
  curl -i http://%[1]s/hello

Edit %[4]s, and the change applies within two seconds.
The status page is http://%[5]s. Ctrl-C stops the demo.

`, d.gateway, tokens.URL, sample.ToolCalls("hello", 1), d.path("policy.yaml"), d.http)
	<-ctx.Done()
	return nil
}

func (d *demo) path(name string) string { return filepath.Join(d.dir, name) }

func (d *demo) start(upstream string) (err error) {
	for _, address := range []*string{&d.gateway, &d.admin, &d.grpc, &d.http} {
		if *address, err = process.FreeAddress(); err != nil {
			return err
		}
	}
	write := func(name string, content []byte) error { return os.WriteFile(d.path(name), content, 0o600) }
	if err := errors.Join(write("policy.yaml", policy), write("jwks.json", []byte(d.issuer.Keys()))); err != nil {
		return err
	}
	generate := exec.Command(*service, "generate", "envoy", "--policy", d.path("policy.yaml"),
		"--listen", d.gateway, "--admin", d.admin, "--upstream", upstream, "--rls", d.grpc)
	generate.Stderr = os.Stderr
	config, err := generate.Output()
	if err := errors.Join(err, write("envoy.yaml", config)); err != nil {
		return err
	}
	serve := exec.Command(*service, "serve", "--policy", d.path("policy.yaml"), "--store", "memory", "--grpc", d.grpc, "--http", d.http)
	if *stay {
		serve.Stdout, serve.Stderr = os.Stdout, os.Stderr
	}
	if err := d.launch(serve, "http://"+d.http+"/readyz"); err != nil {
		return err
	}
	return d.launch(process.EnvoyCommand(*envoy, d.path("envoy.yaml"), "--concurrency", "1"), "http://"+d.admin+"/ready")
}

func (d *demo) launch(command *exec.Cmd, readyURL string) error {
	child, err := process.Start(command)
	if err != nil {
		return err
	}
	d.children = append(d.children, child)
	return child.AwaitOK(readyURL)
}

func (d *demo) stop() {
	for _, child := range d.children {
		child.Stop()
	}
}
