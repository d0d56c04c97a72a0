package resp

import (
	"context"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"

	"envoy-rls/store/redis"
)

const (
	// leastStepWait is for a step that no request waits for, such as opening a connection or asking a sentinel.
	leastStepWait = time.Second
	// poolSize leaves room for the probes and the late replies that are out beside each shard's call.
	poolSize  = 256
	idleConns = 32

	// To go-redis, a MaxRetries of 0 means its default.
	noRetries = -1
	resp2     = 2
)

func init() {
	// The log of go-redis would repeat, undamped, what the observer hears.
	logging.Disable()
}

// newClient waits long for the script's reply, and briefly for anything else.
func newClient(target target, options Options, sentinelPassword string) goredis.UniversalClient {
	stepWait := max(options.Timeout, leastStepWait)
	credentials := func(context.Context) (username, password string, err error) {
		if options.Password == nil {
			return target.username, target.password, nil
		}
		password, err = options.Password()
		return target.username, password, err
	}
	settings := &goredis.UniversalOptions{
		Addrs:                      target.addresses,
		DB:                         target.database,
		MasterName:                 target.masterName,
		SentinelPassword:           sentinelPassword,
		Dialer:                     newDialer(target, options.TLS).dial,
		CredentialsProviderContext: credentials,
		// A charge is never retried: a reply that was lost may have been a success.
		MaxRetries:               noRetries,
		DialerRetries:            1,
		ContextTimeoutEnabled:    true,
		DialTimeout:              2 * stepWait,
		ReadTimeout:              stepWait,
		WriteTimeout:             stepWait,
		PoolSize:                 poolSize,
		MaxIdleConns:             idleConns,
		Protocol:                 resp2,
		DisableIdentity:          true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}
	switch options.Mode {
	case Sentinel:
		return goredis.NewFailoverClient(settings.Failover()).WithTimeout(redis.LateReplyWait)
	case Cluster:
		return newClusterClient(settings.Cluster(), stepWait)
	default:
		return goredis.NewClient(settings.Simple()).WithTimeout(redis.LateReplyWait)
	}
}

func newClusterClient(settings *goredis.ClusterOptions, stepWait time.Duration) *goredis.ClusterClient {
	settings.DisableRoutingPolicies = true
	settings.ReadTimeout = redis.LateReplyWait
	settings.WriteTimeout = redis.LateReplyWait
	client := goredis.NewClusterClient(settings)
	client.OnNewNode(func(node *goredis.Client) { node.AddHook(shortWaits{wait: stepWait}) })
	return client
}

// shortWaits is a hook that leaves the long wait to the script's replies alone. Without it, a frozen node that is asked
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
