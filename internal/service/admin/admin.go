// Package admin is the HTTP port: health, metrics and the status page.
package admin

import (
	"fmt"
	"net/http"

	"envoy-rls/internal/telemetry/metrics"
)

// NewMux serves pages that change nothing.
func NewMux(status *Status, m *metrics.Metrics) *http.ServeMux {
	alive := func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "OK") }
	// A store outage leaves a replica ready: taking them all out would only add an outage of the limiter.
	ready := func(w http.ResponseWriter, _ *http.Request) {
		if status.current().Draining {
			http.Error(w, "draining", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprint(w, "OK")
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", alive)
	mux.HandleFunc("GET /readyz", ready)
	mux.HandleFunc("GET /healthcheck", ready) // The path that envoyproxy/ratelimit has.
	mux.Handle("GET /metrics", m.Handler())
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) { servePage(w, status.current(), m) })
	return mux
}
