package resp

import (
	"context"
	"sync"

	"envoy-rls/store/redis"
)

// sentinelTransport starts a new client when a call fails and the sentinels' password has changed,
// since go-redis reads that only once.
type sentinelTransport struct {
	readPassword func() (string, error)
	connect      func(password string) transport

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
	t.current = t.connect(password)
	t.password = password
}

func (t *sentinelTransport) Close() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = true
	return t.current.Close()
}
