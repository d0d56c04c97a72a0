package extauthz

import (
	"context"
	"strconv"

	"google.golang.org/grpc/metadata"

	"envoy-rls/envoy/chain"
)

// announcement is what a call's headers say about its body, before that is received.
type announcement struct {
	// size is 0 when Envoy does not say.
	size, maxSize int
	lane          string
}

func announcementOf(ctx context.Context) announcement {
	return announcement{
		size:    sizeIn(ctx, chain.HeaderSize, 0),
		maxSize: sizeIn(ctx, chain.HeaderMaxBody, chain.LargestBody),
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

func sizeIn(ctx context.Context, header string, otherwise int) int {
	size, err := strconv.Atoi(callHeader(ctx, header))
	if err != nil || size < 0 {
		return otherwise
	}
	return size
}
