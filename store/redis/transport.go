package redis

import (
	"context"
	"errors"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"envoy-rls/store/remote"
)

type transport struct {
	client goredis.UniversalClient
	// patience bounds a call that may try several servers. With one server each step's timeout is bound enough,
	// and a timer would only slow a lone call.
	patience time.Duration
}

// onceCommand stops the cluster client, which ignores MaxRetries, from sending a command again.
type onceCommand struct {
	*goredis.IntSliceCmd
}

func (onceCommand) NoRetry() bool { return true }

func (t transport) Run(ctx context.Context, call remote.Call) ([]int64, error) {
	if t.patience > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, t.patience)
		defer cancel()
	}
	words := append(make([]any, 0, 3+len(call.Keys)+len(call.Arguments)), call.Command, call.Script, len(call.Keys))
	// The cluster client reads the first key, and wants a string. A pointer spares the others an allocation.
	words = append(words, call.Keys[0])
	for i := range call.Keys[1:] {
		words = append(words, &call.Keys[i+1])
	}
	for i := range call.Arguments {
		words = append(words, &call.Arguments[i])
	}
	command := onceCommand{goredis.NewIntSliceCmd(ctx, words...)}
	command.SetFirstKeyPos(3)
	err := t.client.Process(ctx, command)
	_, answered := errors.AsType[goredis.Error](err)
	if cluster, sharded := t.client.(*goredis.ClusterClient); sharded && err != nil && !answered {
		// A replica may have taken over.
		cluster.ReloadState(ctx)
	}
	return command.Val(), err
}

func (t transport) Close() error { return t.client.Close() }

// sentinelTransport starts a new client when a call fails and the sentinels' password has changed, since go-redis
// reads that only once. Without shards there is one call at a time, so it needs no lock.
type sentinelTransport struct {
	transport
	password     string
	readPassword func() (string, error)
	newClient    func(password string) goredis.UniversalClient
}

func (t *sentinelTransport) Run(ctx context.Context, call remote.Call) ([]int64, error) {
	reply, err := t.transport.Run(ctx, call)
	if err != nil {
		if password, readErr := t.readPassword(); readErr == nil && password != t.password {
			_ = t.client.Close()
			t.client, t.password = t.newClient(password), password
		}
	}
	return reply, err
}
