// Package resp opens the store on Redis 7 or later, or Valkey, over Redis's own protocol:
// on one server, with Sentinel, or on a Cluster.
package resp

import (
	"cmp"
	"crypto/tls"
	"errors"
	"time"

	"envoy-rls/store/redis"
)

// Mode is how the servers are arranged.
type Mode string

// The modes.
const (
	Single   Mode = "single"
	Sentinel Mode = "sentinel"
	Cluster  Mode = "cluster"
)

// DefaultTimeout outlasts the pauses of a server that is well, as when it forks for a snapshot.
const DefaultTimeout = 500 * time.Millisecond

const probeEvery = time.Second

// Options needs only a URL.
type Options struct {
	redis.Options
	URL     string
	Mode    Mode
	Timeout time.Duration
	// Password, if set, outranks the URL's. It is asked for each new connection.
	Password func() (string, error)
	// SentinelPassword is for the sentinels themselves.
	SentinelPassword func() (string, error)
	// TLS, if set, gives the settings for each new connection to a rediss:// URL.
	TLS func() (*tls.Config, error)
}

// Open fails only on bad options. The server may come up later.
func Open(options Options) (*redis.Store, error) {
	options.Mode = cmp.Or(options.Mode, Single)
	options.Timeout = cmp.Or(options.Timeout, DefaultTimeout)
	transport, err := openTransport(options)
	if err != nil {
		return nil, err
	}
	server := redis.Server{
		Transport:  transport,
		Sharded:    options.Mode == Cluster,
		Timeout:    options.Timeout,
		ProbeEvery: probeEvery,
	}
	return redis.Open(server, options.Options)
}

func openTransport(options Options) (redis.Transport, error) {
	target, err := parseURL(options.URL, options.Mode)
	if err != nil {
		return nil, err
	}
	if options.TLS != nil && !target.tls {
		return nil, errors.New("TLS files are set for Redis, so its URL must start with rediss://")
	}
	connect := func(sentinelPassword string) transport {
		return transport{client: newClient(target, options, sentinelPassword)}
	}
	if options.SentinelPassword == nil {
		return connect(""), nil
	}
	password, err := options.SentinelPassword()
	if err != nil {
		return nil, err
	}
	return &sentinelTransport{
		readPassword: options.SentinelPassword,
		connect:      connect,
		current:      connect(password),
		password:     password,
	}, nil
}
