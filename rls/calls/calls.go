// Package calls is how every protocol reports on its calls.
package calls

import (
	"context"
	"fmt"
	"runtime/debug"
	"time"

	"envoy-rls/internal/limiter"
)

// Observer hears of the calls that a replica takes. Its methods must not block.
type Observer interface {
	// Answered reports a call that has its decision. It must not keep the decision.
	Answered(ctx context.Context, call Call, d *limiter.Decision)
	// Panicked reports a call that was refused for a fault in the service. The error has the stack.
	Panicked(err error)
}

// Call is one call of a gateway.
type Call struct {
	// Method is gRPC's name for it, as "package.Service/Method".
	Method string
	// Started is when it had been received whole.
	Started time.Time
}

// Start is for a call that has just been received.
func Start(method string) Call { return Call{Method: method, Started: time.Now()} }

// PanicError takes what recover gave, in the deferred function that called it.
func PanicError(cause any) error { return fmt.Errorf("%v\n%s", cause, debug.Stack()) }

// Unobserved is the Observer that does nothing.
type Unobserved struct{}

// Answered implements Observer.
func (Unobserved) Answered(context.Context, Call, *limiter.Decision) {}

// Panicked implements Observer.
func (Unobserved) Panicked(error) {}
