package service

import (
	"errors"
	"log/slog"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"envoy-rls/descriptors"
	"envoy-rls/internal/limiter"
	"envoy-rls/internal/service/admin"
	"envoy-rls/internal/telemetry/events"
	"envoy-rls/internal/telemetry/metrics"
	"envoy-rls/store"
)

// reporter tells the operator of each change in the replica's state: in the log, events, metrics and status page.
type reporter struct {
	metrics *metrics.Metrics
	events  *events.Writer
	status  admin.Status

	unknownDomain, staleChain, panics rate.Sometimes
}

func newReporter(options Options) *reporter {
	r := &reporter{
		metrics: metrics.New(options.Version), events: events.NewWriter(options.Events, options.Reopens),
		unknownDomain: rate.Sometimes{Interval: time.Minute}, staleChain: rate.Sometimes{Interval: time.Minute},
		panics: rate.Sometimes{Interval: time.Minute},
	}
	r.metrics.CountLosses(r.events.Lost, options.Logs.Dropped)
	r.status.Update(func(s *admin.State) { s.Version, s.Store = options.Version, options.StoreName })
	return r
}

func (r *reporter) started(policies *descriptors.Set, options Options) {
	r.metrics.Declare(policies)
	r.loaded(policies)
	if !options.SharedStore {
		r.metrics.StoreHealth(nil)
	}
	switch options.Degraded {
	case events.RedisNotConfigured:
		slog.Warn("no store is set, so counts are this process's alone and end with it; set --redis-url, or --store memory")
	case events.StoreDisabled:
		slog.Warn("the store is disabled, so nothing is counted")
	}
	if options.Degraded != "" {
		r.events.Emit(events.Degraded("", options.Degraded), 1)
	}
	slog.Info("serving", "grpc", options.GRPC.Addr(), "http", options.HTTP.Addr(), "store", options.StoreName, "version", options.Version)
}

func (r *reporter) loaded(set *descriptors.Set) {
	r.status.Update(func(s *admin.State) { s.Policies, s.LoadedAt, s.PolicyError = set, time.Now(), nil })
	for _, warning := range set.Warnings {
		slog.Warn(warning.String())
	}
	for _, policy := range set.Policies {
		slog.Info("policy loaded", "domain", policy.Domain)
	}
}

func (r *reporter) reloaded(set *descriptors.Set, err error) {
	r.metrics.Reloaded(err)
	if err != nil {
		r.status.Update(func(s *admin.State) { s.PolicyError = err })
		r.events.Emit(events.Degraded("", events.PolicyRejected), 1)
		for mistake := range strings.SplitSeq(err.Error(), "\n") {
			slog.Error("the change is rejected, and the running policy stays", "error", mistake)
		}
		return
	}
	r.loaded(set)
	for _, policy := range set.Policies {
		r.events.Emit(events.Event{Kind: events.PolicyReloaded, Domain: policy.Domain}, 1)
	}
}

func (r *reporter) panicked(err error) {
	r.metrics.Panicked()
	r.panics.Do(func() { slog.Error("a call panicked, and was refused", "error", err) })
}

// RoundTrip implements store.Observer.
func (r *reporter) RoundTrip(operations int, took time.Duration, err error) {
	r.metrics.RoundTrip(operations, took, err)
}

// Health implements store.Observer.
func (r *reporter) Health(err error) {
	r.metrics.StoreHealth(err)
	r.status.Update(func(s *admin.State) { s.StoreError = err })
	switch {
	case err == nil:
		slog.Info("the store answers")
	case errors.Is(err, store.ErrOverloaded):
		slog.Error("the store takes no charges, so they are counted here or refused", "error", err)
		r.events.Emit(events.Degraded("", events.StoreOverloaded), 1)
	default:
		slog.Error("the store does not answer, so on_store_failure applies", "error", err)
		r.events.Emit(events.Degraded("", events.StoreUnavailable), 1)
	}
}

// Owed implements store.Observer.
func (r *reporter) Owed(change int) { r.metrics.Owed(change) }

// Lost implements store.Observer.
func (r *reporter) Lost(loss store.Loss) {
	r.metrics.Lost(loss)
	r.events.EmitLoss(loss)
}

// Discarded implements store.Observer.
func (r *reporter) Discarded(rule string) {
	slog.Warn("a key held something else than a bucket, which now starts afresh", "limit", rule)
}

// Decided implements limiter.Observer, for the two mistakes of set-up that only a call can show.
func (r *reporter) Decided(d *limiter.Decision) {
	if d.Reason == limiter.UnknownDomain {
		r.unknownDomain.Do(func() {
			slog.Warn("requests for an unknown domain pass unlimited", "domain", d.Domain[:min(len(d.Domain), 100)])
		})
	}
	if d.StaleChain {
		r.staleChain.Do(func() {
			slog.Warn("Envoy's filters come from another version of the policy: run generate again", "domain", d.Domain)
		})
	}
}
