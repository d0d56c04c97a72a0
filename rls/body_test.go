package rls_test

import (
	"context"
	"net/http"
	"strconv"
	"testing"

	authv3 "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"envoy-rls/envoy/chain"
	"envoy-rls/test/testbed"
)

// announce opens a body call, and sends no body.
func (s *service) announce(ctx context.Context, lane string, size int) grpc.ClientStream {
	s.t.Helper()
	ctx = metadata.AppendToOutgoingContext(ctx, chain.HeaderLane, lane, chain.HeaderSize, strconv.Itoa(size))
	stream, err := s.Conn.NewStream(ctx, &grpc.StreamDesc{}, authv3.Authorization_Check_FullMethodName)
	if err != nil {
		s.t.Fatal(err)
	}
	return stream
}

func TestABodyWithNoRoomToWaitIsAnsweredAndOthersAreRead(t *testing.T) {
	const roomInALane, large = 128, 1 << 20
	s := serve(t, classWith("{ per: ip, counts: tools/call, limit: 1 }"))
	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	replies := make(chan *authv3.CheckResponse, roomInALane+1)
	for range roomInALane + 1 {
		stream := s.announce(ctx, "1", large)
		go func() {
			var reply authv3.CheckResponse
			if stream.RecvMsg(&reply) == nil {
				replies <- &reply
			}
		}()
	}
	turnedAway := (<-replies).GetDeniedResponse()
	testbed.Equal(t, "status", int(turnedAway.GetStatus().GetCode()), http.StatusServiceUnavailable)

	// Filters from an earlier release announce nothing.
	for _, headers := range [][]string{
		nil,
		{chain.HeaderLane, "1", chain.HeaderSize, strconv.Itoa(chain.SmallBody)},
		{chain.HeaderLane, "2", chain.HeaderSize, strconv.Itoa(large)},
	} {
		announced := metadata.AppendToOutgoingContext(ctx, headers...)
		reply, err := authv3.NewAuthorizationClient(s.Conn).Check(announced, &authv3.CheckRequest{})
		if err != nil {
			t.Fatal(err)
		}
		// Only a call that was read is found to lack its ticket.
		testbed.Contains(t, reply.GetDeniedResponse().GetBody(), "malformed")
	}
	testbed.Equal(t, "other calls turned away", len(replies), 0)
}
