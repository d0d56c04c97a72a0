package resp

import (
	"context"
	"errors"
	"sync"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"envoy-rls/store/redis"
)

type transport struct {
	client goredis.UniversalClient
}

// scriptCommand is never sent twice. The cluster client ignores MaxRetries, and heeds only this.
type scriptCommand struct {
	*goredis.IntSliceCmd
}

func (scriptCommand) NoRetry() bool { return true }

// watchedWord is a word of a command that notes when it is written out. An error does not tell a command that was
// sent from one that failed while its connection was being opened, and only the second may be made again.
type watchedWord struct {
	text    string
	written bool
}

func (w *watchedWord) MarshalBinary() ([]byte, error) {
	w.written = true
	return []byte(w.text), nil
}

func (t transport) Run(ctx context.Context, call redis.Call) ([]int64, error) {
	const firstKeyPosition = 3
	script := &watchedWord{text: call.Script}
	words := make([]any, 0, firstKeyPosition+len(call.Keys)+len(call.Arguments))
	words = append(words, call.Command, script, len(call.Keys))
	// The cluster client reads the first key, and wants a string. A pointer spares the others an allocation.
	words = append(words, call.Keys[0])
	for i := range call.Keys[1:] {
		words = append(words, &call.Keys[i+1])
	}
	for i := range call.Arguments {
		words = append(words, &call.Arguments[i])
	}
	command := scriptCommand{goredis.NewIntSliceCmd(ctx, words...)}
	command.SetFirstKeyPos(firstKeyPosition)
	err := t.client.Process(ctx, command)
	if err == nil {
		return command.Val(), nil
	}
	_, answered := errors.AsType[goredis.Error](err)
	if cluster, sharded := t.client.(*goredis.ClusterClient); sharded && !answered {
		// A replica may have taken over.
		cluster.ReloadState(ctx)
	}
	if answered || !script.written {
		return nil, redis.DefiniteError{Cause: err}
	}
	return nil, err
}

func (t transport) Close() error { return t.client.Close() }

// shortWaits is a hook that keeps the long wait for late replies to the script. Without it, a frozen node that is asked
// for the Cluster's layout would hold up a failover for as long.
type shortWaits struct {
	wait time.Duration
}

func (shortWaits) DialHook(next goredis.DialHook) goredis.DialHook { return next }

func (shortWaits) ProcessPipelineHook(next goredis.ProcessPipelineHook) goredis.ProcessPipelineHook {
	return next
}

func (h shortWaits) ProcessHook(next goredis.ProcessHook) goredis.ProcessHook {
	return func(ctx context.Context, command goredis.Cmder) error {
		if _, isScript := command.(scriptCommand); isScript {
			return next(ctx, command)
		}
		ctx, cancel := context.WithTimeout(ctx, h.wait)
		defer cancel()
		return next(ctx, command)
	}
}

// sentinelTransport starts a new client when a call fails and the sentinels' password has changed,
// since go-redis reads that only once.
type sentinelTransport struct {
	readPassword func() (string, error)
	newClient    func(password string) goredis.UniversalClient

	mu       sync.Mutex
	current  transport
	password string
	closed   bool
}

func (t *sentinelTransport) Run(ctx context.Context, call redis.Call) ([]int64, error) {
	t.mu.Lock()
	current := t.current
	t.mu.Unlock()
	reply, err := current.Run(ctx, call)
	if err != nil {
		t.followPassword()
	}
	return reply, err
}

func (t *sentinelTransport) followPassword() {
	password, err := t.readPassword()
	t.mu.Lock()
	defer t.mu.Unlock()
	if err != nil || password == t.password || t.closed {
		return
	}
	_ = t.current.Close()
	t.current, t.password = transport{t.newClient(password)}, password
}

func (t *sentinelTransport) Close() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = true
	return t.current.Close()
}
