package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
)

// faultReportTime is for a damped event, which is written within a second.
const faultReportTime = 10 * time.Second

// faultLoss is what the replicas have reported for one class.
type faultLoss struct {
	// charges may be missing from Redis. The unconfirmed among them, and refunds, may be there for a refused request.
	charges, unconfirmed, refunds int
}

// faultLosses are by the name of the class.
type faultLosses map[string]faultLoss

type faultLossEvent struct {
	Event     string `json:"event"`
	Domain    string `json:"domain"`
	Class     string `json:"class"`
	LimitName string `json:"limit_name"`
	Reason    string `json:"reason"`
	Amount    int    `json:"amount"`
}

// readLosses takes in the whole lines that a process has printed since the last time.
func (e *faultEpisode) readLosses(r *faultReplica) {
	text := r.Output()[r.outputRead:]
	text = text[:strings.LastIndex(text, "\n")+1]
	r.outputRead += len(text)
	for line := range strings.Lines(text) {
		var event faultLossEvent
		if err := json.Unmarshal([]byte(line), &event); err != nil {
			continue
		}
		loss := e.losses[event.Class]
		switch event.Event {
		case "charge_lost":
			r.reportedLost += event.Amount
			loss.charges += event.Amount
			if event.Reason == "unconfirmed" {
				loss.unconfirmed += event.Amount
			}
		case "refund_lost":
			r.reportedRefunds += event.Amount
			loss.refunds += event.Amount
		default:
			continue
		}
		e.losses[event.Class] = loss
		e.checkLossEvent(r, event, line)
	}
}

// checkLossEvent keeps a replica from passing the check by calling everything lost.
func (e *faultEpisode) checkLossEvent(r *faultReplica, event faultLossEvent, line string) {
	isWellFormed := event.Domain == faultDomain && event.LimitName == faultLimitName && event.Amount > 0
	mayBeUnconfirmed := event.Reason == "unconfirmed" && (e.step.kind.losesReplies || r.drained)
	mayBeStopped := event.Reason == "stopped" && r.drained
	hasCause := mayBeUnconfirmed || mayBeStopped
	if !isWellFormed || !hasCause {
		e.failf("a loss that this fault does not explain: %s", line)
	}
}

// checkLosses compares Redis with the accounts and with what was reported lost.
func (e *faultEpisode) checkLosses() {
	e.expectSoon(faultReportTime, func() error {
		e.readRedis()
		for r := range e.processes {
			e.readLosses(r)
		}
		return errors.Join(e.metricsMatchEvents(), e.redisMatchesAccounts())
	})
}

func (e *faultEpisode) readRedis() {
	bySubject := map[string]map[string]int{}
	for _, a := range e.accounts {
		if bySubject[a.subject] == nil {
			bySubject[a.subject] = e.inspect(a.subject)
		}
		a.held = bySubject[a.subject][a.class.name()]
	}
}

// metricsMatchEvents also keeps a damped line from being taken for the next episode's.
func (e *faultEpisode) metricsMatchEvents() error {
	for _, r := range e.serving() {
		if counted := r.read(e.t, "charges_lost_total"); counted != r.reportedLost {
			return fmt.Errorf("replica %s counts %d lost, and its events say %d", r.grpc, counted, r.reportedLost)
		}
		if counted := r.read(e.t, "refunds_lost_total"); counted != r.reportedRefunds {
			return fmt.Errorf("replica %s counts %d lost refunds, and its events say %d",
				r.grpc, counted, r.reportedRefunds)
		}
	}
	return nil
}

// redisMatchesAccounts works by class, since a loss does not name its caller.
// One bucket's surplus never covers another's lack.
func (e *faultEpisode) redisMatchesAccounts() error {
	byClass := map[faultClass][]*faultAccount{}
	for _, a := range e.accounts {
		byClass[a.class] = append(byClass[a.class], a)
	}
	var mistakes []error
	for class, accounts := range byClass {
		var missing, surplus int
		var rows []string
		for _, a := range accounts {
			missing += a.missing()
			surplus += a.surplus()
			rows = append(rows, a.balance())
		}
		loss := e.losses[class.name()]
		figures := fmt.Sprintf("reported %+v; %s", loss, strings.Join(rows, "; "))
		if missing > loss.charges {
			mistakes = append(mistakes, fmt.Errorf("%s: Redis lacks %d; %s", class.name(), missing, figures))
		}
		if surplus > loss.unconfirmed+loss.refunds {
			mistakes = append(mistakes, fmt.Errorf("%s: Redis has %d too many; %s", class.name(), surplus, figures))
		}
	}
	return errors.Join(mistakes...)
}

func (e *faultEpisode) summary() string {
	var requests, admitted, unknown, lost int
	for _, a := range e.accounts {
		requests += len(a.entries)
		admitted += a.admitted()
		unknown += a.unknown()
	}
	for _, loss := range e.losses {
		lost += loss.charges
	}
	const format = "%d requests, %d admitted, %d unknown, %d reported lost, %d replicas deciding alone"
	return fmt.Sprintf(format, requests, admitted, unknown, lost, e.decidingAlone())
}
