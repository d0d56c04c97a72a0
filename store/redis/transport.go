package redis

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"envoy-rls/store"
)

// LateReplyWait is how long a transport waits for a reply. No request waits that long, but a late reply still says
// what the server has charged.
const LateReplyWait = 30 * time.Second

// Call is one run of the script. All of it is ASCII.
type Call struct {
	// Command is EVALSHA or EVAL, and Script its first argument.
	Command, Script string
	Keys, Arguments []string
}

// Transport carries calls to a server, several at once if asked.
type Transport interface {
	// Run sends the call at most once, and waits until ctx ends or for LateReplyWait.
	// Its error is a RejectedError if it knows what became of the call.
	Run(ctx context.Context, call Call) ([]int64, error)
	Close() error
}

// RejectedError means that a call was never sent, or that the server answered with an error, whose words it keeps.
type RejectedError struct{ Cause error }

func (e RejectedError) Error() string { return e.Cause.Error() }

func (e RejectedError) Unwrap() error { return e.Cause }

var (
	errFull       = fmt.Errorf("%w: Redis is at its maxmemory (OOM)", store.ErrOverloaded)
	errSlotMoving = fmt.Errorf("%w: the Cluster is moving a slot", store.ErrOverloaded)

	outOfMemory = regexp.MustCompile(`\bOOM\b`)
	// A server turns writes away from the first one on. Any other error inside the script may follow some.
	failedMidway = regexp.MustCompile(`\bERR\b.*user_script`)
)

// run sends the script's text only when the server lacks it, which means that nothing was charged.
func run(ctx context.Context, transport Transport, keys, arguments []string) ([]int64, error) {
	reply, err := transport.Run(ctx, Call{"EVALSHA", scriptSHA, keys, arguments})
	if err != nil && strings.Contains(err.Error(), "NOSCRIPT") {
		reply, err = transport.Run(ctx, Call{"EVAL", script, keys, arguments})
	}
	if err != nil {
		return nil, interpret(err)
	}
	return reply, nil
}

// interpret leaves a RejectedError only where nothing has changed on the server.
func interpret(err error) error {
	rejected, isRejected := errors.AsType[RejectedError](err)
	words := err.Error()
	switch {
	case !isRejected:
		return err
	case outOfMemory.MatchString(words):
		return RejectedError{errFull}
	case strings.Contains(words, "TRYAGAIN"):
		return RejectedError{errSlotMoving}
	case strings.Contains(words, "NOPERM"):
		return fmt.Errorf("the Redis user needs EVALSHA, EVAL and the commands in docs/stores.md: %w", err)
	case failedMidway.MatchString(words):
		return rejected.Cause
	default:
		return err
	}
}
