package e2e

import (
	"context"
	"fmt"
	"sync"
	"time"
)

const (
	// faultGreedyRequests is over the most that a caller may get: a limit from Redis and from each process.
	faultGreedyRequests = faultTightLimit * (faultReplicas + 3)
	// faultModestRequests leaves room that the fault must not take away.
	faultModestRequests = faultTightLimit / 2
	// faultSpendingCalls use a whole limit, and then ask each replica once more.
	faultSpendingCalls = faultTightLimit + faultReplicas
	// faultWays are Envoy and a direct call, and faultEveryWay is the turns that reach each replica directly.
	faultWays        = 2
	faultEveryWay    = faultWays * faultReplicas
	faultSlotCallers = 2 * faultSlotLimit

	faultGreedyPace = 2 * time.Millisecond
	faultSteadyPace = 50 * time.Millisecond
	faultSpentPace  = 100 * time.Millisecond
	// A caller in the background stops at these, even if the fault does not.
	faultMostRequests = 5000
	faultMostTime     = 3 * time.Minute
)

// faultCallers are an episode's. Each role is one subject, with an account in several classes.
type faultCallers struct {
	accounts []*faultAccount
	// spent have been refused by every replica before the fault, and keep calling.
	spent []*faultAccount
	// filled have used their whole limit before the fault, and have not been refused yet.
	filled []*faultAccount
	// greedy have used one request before the fault, and try for far too many during it.
	greedy []*faultAccount
	// modest use a part of their limit during the fault.
	modest []*faultAccount
	// steady call all the time, within their limits.
	steady []*faultAccount
	// crowded want more requests open than they may have.
	crowded []*faultAccount
	// blameless call all the time under a tight limit, and each of their reservations comes back.
	blameless []*faultAccount
	// streaming keeps asking for a slot, although its streams hold them all.
	streaming *faultAccount

	// gate is held for reading by each request, so that a fault can have a moment with none open.
	gate sync.RWMutex
	// bursts are the callers that end by themselves.
	bursts sync.WaitGroup
}

func (e *faultEpisode) openAccounts(role string, classes []faultClass) []*faultAccount {
	return e.openAccountsOf(fmt.Sprint(role, "-", e.step.number), classes...)
}

func (e *faultEpisode) openAccountsOf(subject string, classes ...faultClass) (accounts []*faultAccount) {
	token := tokenOf(subject)
	for _, class := range classes {
		accounts = append(accounts, &faultAccount{class: class, subject: subject, token: token})
	}
	e.accounts = append(e.accounts, accounts...)
	return accounts
}

func (e *faultEpisode) prepareCallers() {
	e.spent = e.openAccounts("spent", faultTightClasses)
	e.filled = e.openAccounts("filled", faultTightClasses)
	e.greedy = e.openAccounts("greedy", faultTightClasses)
	e.modest = e.openAccounts("modest", faultTightClasses)
	e.steady = e.openAccounts("steady", faultRoomyClasses)
	e.crowded = e.openAccounts("crowded", faultSlotClasses)
	e.blameless = e.openAccounts("blameless", faultFailureClasses)
	e.streaming = e.openAccountsOf(faultStreamer, faultStreamClass)[0]
	for _, a := range e.spent {
		e.bursts.Go(func() { e.askInTurn(a, faultSpendingCalls) })
	}
	for _, a := range e.filled {
		e.bursts.Go(func() { e.askInTurn(a, faultTightLimit) })
	}
	for _, a := range e.greedy {
		e.bursts.Go(func() { e.call(a, 0) })
	}
	e.bursts.Wait()
}

func (e *faultEpisode) askInTurn(a *faultAccount, times int) (passes int) {
	replicas := e.serving()
	for turn := range times {
		entry := a.ask(e.t.Context(), replicas[turn%len(replicas)])
		a.record(entry)
		if entry.outcome == faultPassed {
			passes++
		}
	}
	return passes
}

// call goes through Envoy on every other turn, and otherwise to the replicas in turn.
// What has to come back whole is always taken through Envoy, which follows the request.
func (e *faultEpisode) call(a *faultAccount, turn int) {
	e.gate.RLock()
	defer e.gate.RUnlock()
	if turn%faultWays == 0 || a.class.meter.countsSlots || a.class.meter == faultFailures {
		a.record(a.post(e.t.Context(), e.faultRig))
		return
	}
	replicas := e.serving()
	a.record(a.ask(e.t.Context(), replicas[turn/faultWays%len(replicas)]))
}

// repeat starts a caller for each account. They start at different turns, so that all ways are in use at any time.
func (e *faultEpisode) repeat(
	ctx context.Context, callers *sync.WaitGroup, accounts []*faultAccount, times int, pace time.Duration,
) {
	for first, a := range accounts {
		callers.Go(func() {
			deadline := time.Now().Add(faultMostTime)
			for n := range times {
				if ctx.Err() != nil || time.Now().After(deadline) {
					return
				}
				e.call(a, first+e.step.number+n)
				time.Sleep(pace)
			}
		})
	}
}

// startBackground starts the callers that go on until stop, which lets their open requests finish.
func (e *faultEpisode) startBackground() (stop func()) {
	ctx, cancel := context.WithCancel(e.t.Context())
	var callers sync.WaitGroup
	e.repeat(ctx, &callers, e.steady, faultMostRequests, faultSteadyPace)
	e.repeat(ctx, &callers, e.spent, faultMostRequests, faultSpentPace)
	e.repeat(ctx, &callers, e.blameless, faultMostRequests, faultSteadyPace/2)
	e.repeat(ctx, &callers, []*faultAccount{e.streaming}, faultMostRequests, faultSteadyPace)
	for range faultSlotCallers {
		e.repeat(ctx, &callers, e.crowded, faultMostRequests, faultSteadyPace)
	}
	return func() {
		cancel()
		callers.Wait()
	}
}

// startBursts starts the callers whose budget is decided during the fault.
func (e *faultEpisode) startBursts() {
	e.repeat(e.t.Context(), &e.bursts, e.greedy, faultGreedyRequests, faultGreedyPace)
	e.repeat(e.t.Context(), &e.bursts, e.filled, faultEveryWay, faultGreedyPace)
	e.repeat(e.t.Context(), &e.bursts, e.modest, faultModestRequests, faultSteadyPace)
}

// burstToTheEnd keeps a fault up for its time, and until the greedy have had all their answers.
func (e *faultEpisode) burstToTheEnd() {
	e.startBursts()
	time.Sleep(e.step.lasts)
	e.bursts.Wait()
}

// whileIdle acts with no request open, nothing left to settle and nothing owed.
func (e *faultEpisode) whileIdle(act func()) {
	e.gate.Lock()
	defer e.gate.Unlock()
	e.awaitQuiet()
	act()
}
