package resp

import (
	"context"
	"errors"

	goredis "github.com/redis/go-redis/v9"

	"envoy-rls/store/redis"
)

// transport implements redis.Transport.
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

// firstKeyPosition is the index of a call's first key among its words.
const firstKeyPosition = 3

// wordsOf spells the call for go-redis, with the watched word in the script's place.
func wordsOf(call redis.Call, script *watchedWord) []any {
	words := make([]any, 0, firstKeyPosition+len(call.Keys)+len(call.Arguments))
	words = append(words, call.Command, script, len(call.Keys))
	// The cluster client reads the first key, and wants a string. A pointer spares the others an allocation.
	words = append(words, call.Keys[0])
	for i := 1; i < len(call.Keys); i++ {
		words = append(words, &call.Keys[i])
	}
	for i := range call.Arguments {
		words = append(words, &call.Arguments[i])
	}
	return words
}

func (t transport) Run(ctx context.Context, call redis.Call) ([]int64, error) {
	script := &watchedWord{text: call.Script}
	command := scriptCommand{IntSliceCmd: goredis.NewIntSliceCmd(ctx, wordsOf(call, script)...)}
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
