// Package metrics counts for Prometheus. Every label comes from the policy, so no request can add a series.
package metrics

import (
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"

	"envoy-rls/internal/limiter"
	"envoy-rls/store"
)

const prefix = "envoy_rls_"

// Metrics is safe for concurrent use.
type Metrics struct {
	registry       *prometheus.Registry
	countersByName map[string]*prometheus.CounterVec
	// declaring keeps a scrape from judging new series by the old policies. No decision takes it.
	declaring sync.Mutex
	// known is nil until the first Declare.
	known atomic.Pointer[subjects]

	decisions, clientDecisions, refusals, shadowRefusals, nearLimit *prometheus.CounterVec
	unmatched, staleChain, authFailures, undecided, reloads         *prometheus.CounterVec
	chargesLost, refundsLost                                        *prometheus.CounterVec
	unknownDomain, storeErrors, panics                              prometheus.Counter
	storeUp, storeOwed, reloadOK                                    prometheus.Gauge
	duration, roundTrip, batchSize                                  prometheus.Histogram
	refusedCallers                                                  *distinctCounter
}

// New returns metrics with a registry of their own.
func New(version string) *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	factory := promauto.With(prometheus.WrapRegistererWithPrefix(prefix, registry))
	countersByName := map[string]*prometheus.CounterVec{}
	counters := func(name, help string, labels ...string) *prometheus.CounterVec {
		vector := factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
		countersByName[prefix+name] = vector
		return vector
	}
	gauge := func(name, help string) prometheus.Gauge {
		return factory.NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
	}
	histogram := func(name, help string, buckets []float64) prometheus.Histogram {
		return factory.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets})
	}
	seconds := []float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, 1, 5}
	m := &Metrics{
		registry:        registry,
		countersByName:  countersByName,
		decisions:       counters("decisions_total", "Requests by result.", "domain", "class", "result"),
		clientDecisions: counters("client_decisions_total", "Requests of the clients that callers names.", "domain", "client_id", "result"),
		refusals:        counters("refusals_total", "Refusals by the limit that refused.", "domain", "class", "limit", "reason"),
		shadowRefusals:  counters("shadow_refusals_total", "Requests that a shadow limit would refuse.", "domain", "class", "limit"),
		nearLimit:       counters("near_limit_total", "Passes that left 80% or more of a limit used.", "domain", "class", "limit"),
		unmatched:       counters("unmatched_requests_total", "Requests that passed because no class or rule matches.", "domain"),
		staleChain:      counters("envoy_config_stale_total", "Requests from filters generated for another policy.", "domain"),
		authFailures:    counters("auth_failures_total", "Requests with a credential that failed.", "domain"),
		undecided:       counters("store_undecided_total", "Decisions that the shared store did not make.", "cause"),
		chargesLost:     counters("charges_lost_total", "Usage that may not have reached the store.", "domain", "class", "limit"),
		refundsLost:     counters("refunds_lost_total", "Refunds and releases that may not have.", "domain", "class", "limit"),
		storeOwed:       gauge("store_owed", "Charges, refunds and releases that have yet to reach the store."),
		reloads:         counters("policy_reloads_total", "Changes of the policy's files.", "result"),
		unknownDomain:   counters("unknown_domain_requests_total", "Requests that passed because no policy has their domain.").WithLabelValues(),
		panics:          counters("panics_total", "Calls that were refused for a fault in the service.").WithLabelValues(),
		storeErrors:     counters("store_errors_total", "Round trips to the store that failed.").WithLabelValues(),
		storeUp:         gauge("store_up", "1 while every part of the store answers."),
		reloadOK:        gauge("policy_last_reload_successful", "0 while the files differ from the policy in force."),
		duration:        histogram("decision_duration_seconds", "Time from a decoded call to its answer.", seconds),
		roundTrip:       histogram("store_round_trip_seconds", "Time of one call to the store.", seconds),
		batchSize:       histogram("store_batch_size", "Decisions in one call to the store.", prometheus.ExponentialBuckets(1, 2, 10)),
		refusedCallers:  newDistinctCounter(),
	}
	factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "refused_callers", Help: "Estimate of the distinct callers refused in the last minute or two."},
		func() float64 { return m.refusedCallers.estimate(time.Now()) })
	factory.NewGauge(prometheus.GaugeOpts{Name: "build_info", Help: "Always 1.", ConstLabels: prometheus.Labels{"version": version}}).Set(1)
	for _, cause := range []string{causeOverload, causeOutage} {
		m.undecided.WithLabelValues(cause)
	}
	m.reloads.WithLabelValues(reloadApplied)
	m.reloads.WithLabelValues(reloadRejected)
	m.reloadOK.Set(1)
	return m
}

const (
	causeOverload, causeOutage    = "overload", "outage"
	reloadApplied, reloadRejected = "applied", "rejected"
)

// Handler serves /metrics.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(prometheus.GathererFunc(m.gather), promhttp.HandlerOpts{})
}

// CountLosses adds the counts of what the outputs of events and logs did not take. Call it once.
func (m *Metrics) CountLosses(events, logLines func() int64) {
	add := func(name, help string, count func() int64) {
		options := prometheus.CounterOpts{Name: prefix + name, Help: help}
		m.registry.MustRegister(prometheus.NewCounterFunc(options, func() float64 { return float64(count()) }))
	}
	add("events_lost_total", "Events that could not be written.", events)
	add("log_lines_dropped_total", "Log lines that standard error did not take.", logLines)
}

// Answered records how long a call took.
func (m *Metrics) Answered(took time.Duration) { m.duration.Observe(took.Seconds()) }

// Panicked records a call that ended in a panic.
func (m *Metrics) Panicked() { m.panics.Inc() }

// RoundTrip records a call to the store.
func (m *Metrics) RoundTrip(operations int, took time.Duration, err error) {
	m.batchSize.Observe(float64(operations))
	m.roundTrip.Observe(took.Seconds())
	if err != nil {
		m.storeErrors.Inc()
	}
}

// StoreHealth records whether the store answers. One that is overloaded does.
func (m *Metrics) StoreHealth(err error) {
	if errors.Is(err, store.ErrOverloaded) {
		err = nil
	}
	m.storeUp.Set(oneUnless(err))
}

// Owed records a change in what the store has yet to get.
func (m *Metrics) Owed(change int) { m.storeOwed.Add(float64(change)) }

// Lost records what it may never get.
func (m *Metrics) Lost(loss store.Loss) {
	counters, amount := m.chargesLost, loss.Amount
	if amount < 0 {
		counters, amount = m.refundsLost, -amount
	}
	counters.WithLabelValues(loss.Domain, loss.Class, loss.Limit).Add(float64(amount))
}

// Reloaded records a change of the policy's files, with why it was rejected if it was.
func (m *Metrics) Reloaded(err error) {
	result := reloadApplied
	if err != nil {
		result = reloadRejected
	}
	m.reloads.WithLabelValues(result).Inc()
	m.reloadOK.Set(oneUnless(err))
}

func oneUnless(err error) float64 {
	if err != nil {
		return 0
	}
	return 1
}

// Decisions is the count so far of one class's requests with one result.
func (m *Metrics) Decisions(domain, class string, result limiter.Result) int64 {
	var metric dto.Metric
	_ = m.decisions.WithLabelValues(domain, class, string(result)).Write(&metric) // A counter always writes.
	return int64(metric.GetCounter().GetValue())
}
