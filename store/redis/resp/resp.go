// Package resp is the store on Redis 7 or later, or Valkey: one server, Sentinel or Cluster.
package resp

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

const (
	// leastStepWait is for a step that no request waits for, such as opening a connection or asking a sentinel.
	leastStepWait = time.Second
	// poolSize leaves room for the probes and the late replies that are out beside each lane's call.
	poolSize  = 256
	idleConns = 32
)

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

func init() {
	// Its log would repeat, undamped, what the observer hears.
	logging.Disable()
}

// Open fails only on bad options. The server may come up later.
func Open(options Options) (*redis.Store, error) {
	options.Mode = cmp.Or(options.Mode, Single)
	options.Timeout = cmp.Or(options.Timeout, DefaultTimeout)
	target, err := parseURL(options.URL, options.Mode)
	if err != nil {
		return nil, err
	}
	if options.TLS != nil && !target.tls {
		return nil, errors.New("TLS files are set for Redis, so its URL must start with rediss://")
	}
	server := redis.Server{Sharded: options.Mode == Cluster, Timeout: options.Timeout, ProbeEvery: time.Second}
	connect := func(sentinelPassword string) goredis.UniversalClient {
		return newClient(target, options, sentinelPassword)
	}
	if options.SentinelPassword == nil {
		server.Transport = transport{connect("")}
	} else {
		password, err := options.SentinelPassword()
		if err != nil {
			return nil, err
		}
		server.Transport = &sentinelTransport{
			readPassword: options.SentinelPassword, newClient: connect,
			current: transport{connect(password)}, password: password,
		}
	}
	return redis.Open(server, options.Options)
}

func newClient(target target, options Options, sentinelPassword string) goredis.UniversalClient {
	d := dialer{tlsConfig: options.TLS}
	d.serverName, _, _ = net.SplitHostPort(target.addresses[0])
	if target.tls && d.tlsConfig == nil {
		d.tlsConfig = func() (*tls.Config, error) { return &tls.Config{MinVersion: tls.VersionTLS12}, nil }
	}
	stepWait := max(options.Timeout, leastStepWait)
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
		DialTimeout:              2 * stepWait,
		ReadTimeout:              stepWait,
		WriteTimeout:             stepWait,
		PoolSize:                 poolSize,
		MaxIdleConns:             idleConns,
		Protocol:                 2,
		DisableIdentity:          true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}
	switch options.Mode {
	case Sentinel:
		return goredis.NewFailoverClient(settings.Failover()).WithTimeout(redis.LateReplyWait)
	case Cluster:
		cluster := settings.Cluster()
		cluster.DisableRoutingPolicies = true
		cluster.ReadTimeout, cluster.WriteTimeout = redis.LateReplyWait, redis.LateReplyWait
		client := goredis.NewClusterClient(cluster)
		client.OnNewNode(func(node *goredis.Client) { node.AddHook(shortWaits{stepWait}) })
		return client
	default:
		return goredis.NewClient(settings.Simple()).WithTimeout(redis.LateReplyWait)
	}
}
