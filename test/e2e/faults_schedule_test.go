package e2e

import (
	"fmt"
	"math/rand/v2"
	"time"
)

// faultKind is one way for things to go wrong.
type faultKind struct {
	name string
	// inject returns once the fault is over.
	inject func(*faultEpisode)
	// lasts is the least time for the fault, to which the schedule adds up to half.
	lasts time.Duration
	// losesReplies gives a replica a reason to report a charge as unconfirmed.
	losesReplies bool
	// needsNoStreams is for a fault in which a replica must leave at once.
	needsNoStreams bool
}

func faultKinds() []faultKind {
	const ms = time.Millisecond
	return []faultKind{
		{name: "pause Redis briefly", inject: (*faultEpisode).pauseBriefly, lasts: 280 * ms},
		{name: "pause Redis", inject: (*faultEpisode).pauseLong, lasts: 2000 * ms},
		{name: "pause Redis twice", inject: (*faultEpisode).pauseTwice, lasts: 500 * ms},
		{name: "restart Redis", inject: (*faultEpisode).restartRedis, lasts: 300 * ms, losesReplies: true},
		{name: "fill Redis", inject: (*faultEpisode).fillRedis, lasts: 400 * ms},
		{name: "delay Redis a little", inject: (*faultEpisode).delayALittle, lasts: 500 * ms},
		{name: "delay Redis too long", inject: (*faultEpisode).delayTooLong, lasts: 1200 * ms},
		{name: "cut connections", inject: (*faultEpisode).cutConnections, lasts: 600 * ms, losesReplies: true},
		{name: "kill an idle replica", inject: (*faultEpisode).killIdle, lasts: 400 * ms},
		{name: "kill a busy replica", inject: (*faultEpisode).killBusy, lasts: 100 * ms},
		{name: "drain a replica", inject: (*faultEpisode).drain},
		{name: "drain a replica while Redis is paused", inject: (*faultEpisode).drainInPause, needsNoStreams: true},
		{name: "reload the policy", inject: (*faultEpisode).reloadPolicy},
		{name: "flood", inject: (*faultEpisode).flood},
		{name: "cancel", inject: (*faultEpisode).cancelRequests},
	}
}

type faultStep struct {
	number int
	kind   faultKind
	lasts  time.Duration
	// victim is the index of the replica that a fault of replicas hits.
	victim int
	// random is for the fault's own choices, so that their number does not change the later steps.
	random *rand.Rand
}

func (s faultStep) String() string {
	return fmt.Sprintf("step %d, %s (%s, replica %d)", s.number, s.kind.name, s.lasts, s.victim)
}

// faultSchedule gives the same steps for the same seed.
type faultSchedule struct {
	seed   uint64
	random *rand.Rand
	steps  int
}

func newFaultSchedule(seed uint64) *faultSchedule {
	return &faultSchedule{seed: seed, random: rand.New(rand.NewPCG(seed, 0))}
}

// nextRound has each kind of fault once.
func (s *faultSchedule) nextRound() (round []faultStep) {
	kinds := faultKinds()
	for _, i := range s.random.Perm(len(kinds)) {
		s.steps++
		kind := kinds[i]
		extra := time.Duration(s.random.Float64() * float64(kind.lasts/2))
		round = append(round, faultStep{
			number: s.steps,
			kind:   kind,
			lasts:  kind.lasts + extra.Round(time.Millisecond),
			victim: s.random.IntN(faultReplicas),
			random: rand.New(rand.NewPCG(s.seed, uint64(s.steps))),
		})
	}
	return round
}
