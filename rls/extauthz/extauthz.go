// Package extauthz serves Envoy's external authorization protocol, through which the chain's body filter hands over a
// request's body. It translates that call to the limiter's Body step.
package extauthz

import (
	"context"

	"google.golang.org/grpc"

	"envoy-rls/envoy/chain"
	"envoy-rls/internal/limiter"
	"envoy-rls/rls/bodies"
	"envoy-rls/rls/calls"
	"envoy-rls/rls/reply"
	"envoy-rls/rls/ticket"
	"envoy-rls/rls/wire"
)

// ServiceName is gRPC's name for the service.
const ServiceName = "envoy.service.auth.v3.Authorization"

const methodName = "Check"

type service struct {
	limiter  *limiter.Limiter
	observer calls.Observer
	queues   *bodies.Queues
}

// Register adds the service to a server whose codec can receive a wire.Message.
func Register(server grpc.ServiceRegistrar, l *limiter.Limiter, queues *bodies.Queues, observer calls.Observer) {
	s := &service{limiter: l, observer: observer, queues: queues}
	// The method is registered as a stream, so that the handler chooses when the body is received.
	check := grpc.StreamDesc{StreamName: methodName, Handler: s.check}
	server.RegisterService(&grpc.ServiceDesc{ServiceName: ServiceName, Streams: []grpc.StreamDesc{check}}, nil)
}

// check returns an error only for a call that broke off. The body filter fails closed, so that request is refused too.
func (s *service) check(_ any, stream grpc.ServerStream) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			s.observer.Panicked(calls.PanicError(cause))
			err = stream.SendMsg(denial(reply.ToPanic()))
		}
	}()
	ctx := stream.Context()
	announcedSize := calls.SizeHeader(ctx, chain.HeaderSize, 0)
	turn, err := s.queues.Join(calls.Header(ctx, chain.HeaderLane), announcedSize)
	if err != nil {
		return stream.SendMsg(responseTo(s.limiter.Refuse("", limiter.TooManyBodies), ""))
	}
	defer turn.Leave()
	if err := turn.TakePlace(ctx); err != nil {
		return err
	}
	var message wire.Message
	if err := stream.RecvMsg(&message); err != nil {
		return err
	}
	// A small body needs no place while the store is asked. One that was announced as small may be large all the
	// same, since a filter before ours can inflate it.
	if len(message) <= chain.SmallBody {
		turn.FreePlace()
	}

	call := calls.Start(ServiceName + "/" + methodName)
	d, followedTicket := s.decide(ctx, message, calls.SizeHeader(ctx, chain.HeaderMaxBody, chain.LargestBody))
	s.observer.Answered(ctx, call, d)
	return stream.SendMsg(responseTo(d, followedTicket))
}

// decide also returns the ticket of a request that is followed, for its stream to tell the client of both steps.
func (s *service) decide(ctx context.Context, message wire.Message, maxSize int) (*limiter.Decision, string) {
	request, err := decodeRequest(message)
	if err != nil {
		return s.limiter.Refuse("", limiter.BadCall), ""
	}
	admitted, err := ticket.Decode(request.ticket, s.limiter)
	if err != nil {
		return s.limiter.Refuse("", limiter.BadCall), ""
	}
	if len(request.body.Content) > maxSize {
		request.body.TooLarge = true
	}
	d := s.limiter.Body(ctx, admitted, &limiter.Content{Request: request.body})
	if !admitted.IsFollowed() {
		return d, ""
	}
	return d, ticket.Encode(admitted, s.limiter)
}
