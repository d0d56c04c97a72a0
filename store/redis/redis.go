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

// A new connection takes several round trips, so a call that must open one gets this many timeouts in all.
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
	SentinelPassword string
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
	server := remote.Server{
		Transport: transport{newClient(target, options), stepsToConnect * options.Timeout},
		Sharded:   options.Mode == Cluster,
		IdleProbe: time.Second,
	}
	return remote.Open(server, options.Options)
}

func newClient(target target, options Options) goredis.UniversalClient {
	d := dialer{tlsConfig: options.TLS}
	d.serverName, _, _ = net.SplitHostPort(target.addresses[0])
	if target.tls && d.tlsConfig == nil {
		d.tlsConfig = func() (*tls.Config, error) { return &tls.Config{MinVersion: tls.VersionTLS12}, nil }
	}
	settings := &goredis.UniversalOptions{
		Addrs:            target.addresses,
		DB:               target.database,
		MasterName:       target.masterName,
		SentinelPassword: options.SentinelPassword,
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

type transport struct {
	client goredis.UniversalClient
	// patience bounds a whole call, with its connecting.
	patience time.Duration
}

// onceCommand stops the cluster client, which ignores MaxRetries, from sending a command again.
type onceCommand struct {
	*goredis.IntSliceCmd
}

func (onceCommand) NoRetry() bool { return true }

func (t transport) Run(ctx context.Context, call remote.Call) ([]int64, error) {
	ctx, cancel := context.WithTimeout(ctx, t.patience)
	defer cancel()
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
