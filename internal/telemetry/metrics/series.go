package metrics

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"envoy-rls/descriptors"
	"envoy-rls/internal/limiter"
)

const (
	// maxClients is how many of the clients in `callers` have series of their own, over all domains.
	maxClients = 1000
	// otherClients is the client_id of the rest.
	otherClients = "_other"
	// maxDeclared is how many classes and limits get their series at load. The rest get theirs at first use.
	maxDeclared = 5000
)

// subject is what a series is about. A label that it lacks is empty.
type subject struct {
	domain, class, limit, client string
}

// subjects has what the policies in force can count.
type subjects map[subject]bool

func subjectsOf(set *descriptors.Set) subjects {
	known := subjects{{}: true}
	for _, policy := range set.Policies {
		known[subject{domain: policy.Domain}] = true
		for _, class := range policy.Classes {
			known[subject{domain: policy.Domain, class: class.Name}] = true
			for _, limit := range class.Limits {
				known[subject{domain: policy.Domain, class: class.Name, limit: limit.Name}] = true
			}
			if class.OverrideName != "" {
				known[subject{domain: policy.Domain, class: class.Name, limit: class.OverrideName}] = true
			}
		}
	}
	known.addClients(set)
	return known
}

// addClients takes one client from each domain in turn, so that a long list does not crowd out a short one.
func (known subjects) addClients(set *descriptors.Set) {
	room := maxClients
	for turn := range maxClients + 1 {
		for _, policy := range set.Policies {
			if turn >= len(policy.NamedClients) {
				continue
			}
			client := otherClients
			if room > 0 {
				client = policy.NamedClients[turn]
				room--
			}
			known[subject{domain: policy.Domain, client: client}] = true
		}
	}
}

// clientLabel is the client_id under which a named client is counted.
func (m *Metrics) clientLabel(domain, client string) string {
	known := m.known.Load()
	if known != nil && !(*known)[subject{domain: domain, client: client}] {
		return otherClients
	}
	return client
}

// Declare makes the series of some policies, so that rates are right from their first request. It removes the series
// of whatever they no longer have, and the others keep their values. Call it before they decide anything.
func (m *Metrics) Declare(set *descriptors.Set) {
	m.declaring.Lock()
	defer m.declaring.Unlock()
	known := subjectsOf(set)
	m.known.Store(&known)
	_, _ = m.gatherKnown() // Only the removal matters here, and a scrape reports any error.

	for about := range known {
		if about.client == "" {
			continue
		}
		for _, result := range limiter.Results {
			m.clientDecisions.WithLabelValues(about.domain, about.client, string(result))
		}
	}
	declared := 0
	for _, policy := range set.Policies {
		for _, counters := range []*prometheus.CounterVec{m.unmatched, m.staleChain, m.authFailures} {
			counters.WithLabelValues(policy.Domain)
		}
		for _, class := range policy.Classes {
			limits := class.Limits[:min(len(class.Limits), maxDeclared)]
			if declared < maxDeclared {
				m.declareClass(policy.Domain, class.Name, limits)
				declared += 1 + len(limits)
			}
		}
	}
}

func (m *Metrics) declareClass(domain, class string, limits []*descriptors.Limit) {
	for _, result := range limiter.Results {
		m.decisions.WithLabelValues(domain, class, string(result))
	}
	for _, limit := range limits {
		m.nearLimit.WithLabelValues(domain, class, limit.Name)
		m.chargesLost.WithLabelValues(domain, class, limit.Name)
		if limit.Shadow {
			m.shadowRefusals.WithLabelValues(domain, class, limit.Name)
		} else {
			m.refusals.WithLabelValues(domain, class, limit.Name, string(limiter.OverLimit))
		}
	}
}

// gather serves a scrape. It removes series too, since a decision that was under way at a reload can bring one back.
func (m *Metrics) gather() ([]*dto.MetricFamily, error) {
	m.declaring.Lock()
	defer m.declaring.Unlock()
	return m.gatherKnown()
}

func (m *Metrics) gatherKnown() ([]*dto.MetricFamily, error) {
	families, err := m.registry.Gather()
	known := m.known.Load()
	if known == nil {
		return families, err
	}
	for _, family := range families {
		counters := m.countersByName[family.GetName()]
		if counters != nil {
			family.Metric = known.removeOthers(counters, family.GetMetric())
		}
	}
	isEmpty := func(family *dto.MetricFamily) bool { return len(family.GetMetric()) == 0 }
	return slices.DeleteFunc(families, isEmpty), err
}

// removeOthers deletes the series that are about anything else, and returns those that stay.
func (known subjects) removeOthers(counters *prometheus.CounterVec, all []*dto.Metric) (kept []*dto.Metric) {
	labels := prometheus.Labels{}
	for _, series := range all {
		for _, label := range series.GetLabel() {
			labels[label.GetName()] = label.GetValue()
		}
		if known[subject{labels["domain"], labels["class"], labels["limit"], labels["client_id"]}] {
			kept = append(kept, series)
		} else {
			counters.Delete(labels)
		}
	}
	return kept
}
