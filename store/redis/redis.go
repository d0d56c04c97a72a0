// Package redis is the store on Redis 7 or later, or Valkey: one server, Sentinel or Cluster.
package redis

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"

	"envoy-rls/store/remote"
)

// Mode is how the servers are arranged.
type Mode string

// The modes.
const (
	Single   Mode = "single"
	Sentinel Mode = "sentinel"
	Cluster  Mode = "cluster"
)

// DefaultTimeout is how long the server has to answer.
const DefaultTimeout = 100 * time.Millisecond

// A new connection takes several round trips, so opening one gets this many timeouts.
const stepsToConnect = 8

// Options needs only a URL.
type Options struct {
	remote.Options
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

func init() {
	// Its log would repeat, undamped, what the monitor hears.
	logging.Disable()
}

// Open fails only on bad options. The server may come up later.
func Open(options Options) (*remote.Store, error) {
	options.Mode = cmp.Or(options.Mode, Single)
	options.Timeout = cmp.Or(options.Timeout, DefaultTimeout)
	target, err := parseURL(options.URL, options.Mode)
	if err != nil {
		return nil, err
	}
	if options.TLS != nil && !target.tls {
		return nil, errors.New("TLS files are set for Redis, so its URL must start with rediss://")
	}
	server := remote.Server{Sharded: options.Mode == Cluster, IdleProbe: time.Second}
	connect := func(sentinelPassword string) goredis.UniversalClient {
		return newClient(target, options, sentinelPassword)
	}
	var patience time.Duration
	if options.Mode != Single {
		patience = stepsToConnect * options.Timeout
	}
	if options.SentinelPassword == nil {
		server.Transport = transport{connect(""), patience}
	} else {
		password, err := options.SentinelPassword()
		if err != nil {
			return nil, err
		}
		server.Transport = &sentinelTransport{transport{connect(password), patience}, password, options.SentinelPassword, connect}
	}
	return remote.Open(server, options.Options)
}

func newClient(target target, options Options, sentinelPassword string) goredis.UniversalClient {
	d := dialer{tlsConfig: options.TLS, timeout: options.Timeout}
	d.serverName, _, _ = net.SplitHostPort(target.addresses[0])
	if target.tls && d.tlsConfig == nil {
		d.tlsConfig = func() (*tls.Config, error) { return &tls.Config{MinVersion: tls.VersionTLS12}, nil }
	}
	settings := &goredis.UniversalOptions{
		Addrs:            target.addresses,
		DB:               target.database,
		MasterName:       target.masterName,
		SentinelPassword: sentinelPassword,
		Dialer:           d.dial,
		CredentialsProviderContext: func(context.Context) (username, password string, err error) {
			if password = target.password; options.Password != nil {
				password, err = options.Password()
			}
			return target.username, password, err
		},
		// A charge is never retried: a reply that was lost may have been a success.
		MaxRetries:               -1,
		DialerRetries:            1,
		ContextTimeoutEnabled:    true,
		DialTimeout:              stepsToConnect * options.Timeout,
		ReadTimeout:              options.Timeout,
		WriteTimeout:             options.Timeout,
		PoolSize:                 32,
		Protocol:                 2,
		DisableIdentity:          true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}
	switch options.Mode {
	case Sentinel:
		return goredis.NewFailoverClient(settings.Failover())
	case Cluster:
		cluster := settings.Cluster()
		cluster.DisableRoutingPolicies = true
		return goredis.NewClusterClient(cluster)
	default:
		return goredis.NewClient(settings.Simple())
	}
}
