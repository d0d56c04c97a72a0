package rls

import (
	"context"
	"strconv"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"envoy-rls/descriptors"
	"envoy-rls/envoy/chain"
	"envoy-rls/internal/limiter"
)

// streamWindow is how much of a call arrives before the service asks for it. The rest waits in Envoy.
const streamWindow = chain.SmallBody

// These bound the memory of the body stage. Small and large bodies wait apart, so neither delays the other.
var (
	smallBodyLimits = queueLimits{places: 16, lanePlaces: 4, backlog: 64 << 20, laneBacklog: 8 << 20}
	largeBodyLimits = queueLimits{places: 8, lanePlaces: 2, backlog: 64 << 20, laneBacklog: 8 << 20}
)

// announcement is what a call's headers say about its body.
type announcement struct {
	// size is 0 when Envoy does not say.
	size, maxSize int
	lane          string
}

func announcementOf(ctx context.Context) announcement {
	return announcement{
		size:    numberIn(ctx, chain.HeaderSize, 0),
		maxSize: numberIn(ctx, descriptors.HeaderMaxBody, MaxBodyBytes),
		lane:    callHeader(ctx, chain.HeaderLane),
	}
}

func callHeader(ctx context.Context, name string) string {
	values := metadata.ValueFromIncomingContext(ctx, name)
	if len(values) == 0 {
		return ""
	}
	return values[0]
}

func numberIn(ctx context.Context, name string, otherwise int) int {
	number, err := strconv.Atoi(callHeader(ctx, name))
	if err != nil || number < 0 {
		return otherwise
	}
	return number
}

// check is the body stage.
func (s *Server) check(_ any, stream grpc.ServerStream) (err error) {
	defer func() {
		if s.survive(recover()) {
			err = stream.SendMsg(rawReply(failedCheckReply()))
		}
	}()
	ctx := stream.Context()
	announced := announcementOf(ctx)
	queue := s.smallBodies
	if announced.size > chain.SmallBody {
		queue = s.largeBodies
	}
	turn, err := queue.join(announced.lane, min(announced.size, streamWindow))
	if err != nil {
		return stream.SendMsg(rawReply(encodeCheckReply(s.limiter.Refuse("", limiter.TooManyBodies))))
	}
	defer turn.leave()
	if err := turn.takePlace(ctx); err != nil {
		return err
	}
	var message rawMessage
	if err := stream.RecvMsg(&message); err != nil {
		return err
	}
	// A large body keeps its place whatever was announced: a filter before ours may have inflated it.
	if len(message) <= chain.SmallBody {
		turn.freePlace()
	}
	return stream.SendMsg(rawReply(s.decideBody(ctx, message, announced.maxSize)))
}

func (s *Server) decideBody(ctx context.Context, message []byte, maxSize int) []byte {
	started := time.Now()
	var d *limiter.Decision
	call, err := decodeCheck(message)
	if err != nil {
		d = s.limiter.Refuse("", limiter.BadCall)
	} else {
		call.body.TooLarge = call.body.TooLarge || len(call.body.Content) > maxSize
		d = s.limiter.DecideBody(ctx, call.ticket, &call.body)
	}
	s.report(ctx, started, checkService+"/Check", d)
	return encodeCheckReply(d)
}
