// Command sample is the application and the token issuer of the compose example.
// The issuer gives anyone a token for anyone, so it is for demos alone.
package main

import (
	"flag"
	"log"
	"net/http"
	"time"

	"envoy-rls/test/sample"
)

func main() {
	api := flag.String("api", "127.0.0.1:3000", "address of the API and its MCP endpoint")
	issuer := flag.String("issuer", "127.0.0.1:9000", "address of /token and /jwks")
	flag.Parse()
	go serve(*issuer, sample.NewIssuer("demo"))
	serve(*api, sample.API())
}

func serve(address string, handler http.Handler) {
	server := http.Server{Addr: address, Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	log.Fatal(server.ListenAndServe())
}
