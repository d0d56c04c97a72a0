package main

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"envoy-rls/internal/telemetry/events"
	"envoy-rls/internal/tlsfiles"
	"envoy-rls/store"
	"envoy-rls/store/disabled"
	"envoy-rls/store/memory"
	"envoy-rls/store/redis"
	"envoy-rls/store/redis/resp"
	"envoy-rls/store/redis/rest"
)

type storeKind string

const (
	storeMemory   storeKind = "memory"
	storeRedis    storeKind = "redis"
	storeREST     storeKind = "redis-rest"
	storeUpstash  storeKind = "upstash"
	storeDisabled storeKind = "disabled"
)

func (k storeKind) shared() bool { return k == storeRedis || k == storeREST }

type environment string

const development, production environment = "development", "production"

// storeFlags are those of every command that opens a store.
type storeFlags struct {
	flags *pflag.FlagSet

	asked     storeKind
	env       environment
	prefix    string
	timeout   time.Duration
	memoryMiB uint32

	redisURL, restURL string
	redisMode         resp.Mode
	redisTLS          tlsfiles.Files

	keySecret, password, sentinelPassword, restToken secretFlag
}

func (f *storeFlags) add(command *cobra.Command) {
	f.flags, f.env, f.redisMode = command.Flags(), development, resp.Single
	addChoice(command, &f.env, "env", "production insists on a shared store and a key secret", development, production)
	addChoice(command, &f.asked, "store", "where counts are kept, if no URL implies it", storeMemory, storeRedis, storeREST, storeUpstash, storeDisabled)
	f.flags.DurationVar(&f.timeout, "store-timeout", 0, "silence after which the store counts as down (default 500ms, or 1s over REST)")
	f.flags.Uint32Var(&f.memoryMiB, "memory-mib", memory.DefaultMaxBytes>>20, "bound on the memory store's buckets, in `MiB`")
	f.flags.StringVar(&f.prefix, "key-prefix", redis.DefaultPrefix, "start of every key")
	f.keySecret.add(command, "key-secret", "secret that hides identities in keys; the same on all replicas")
	f.flags.StringVar(&f.redisURL, "redis-url", "", "redis://[user:password@]host:port[/db], or rediss:// for TLS")
	addChoice(command, &f.redisMode, "redis-mode", "how Redis is arranged", resp.Single, resp.Sentinel, resp.Cluster)
	f.password.add(command, "redis-password", "password, in place of the URL's")
	f.sentinelPassword.add(command, "redis-sentinel-password", "password of the sentinels themselves")
	addTLSFlags(f.flags, &f.redisTLS, "redis", "the certificate to show Redis", "the authority of Redis's certificate")
	f.flags.StringVar(&f.restURL, "redis-rest-url", "", "URL of an Upstash database, or a server like it")
	f.restToken.add(command, "redis-rest-token", "token for that URL")
}

func (f *storeFlags) kind() storeKind {
	switch {
	case f.asked == storeUpstash, f.asked == "" && f.redisURL == "" && f.restURL != "":
		return storeREST
	case f.asked == "" && f.redisURL != "":
		return storeRedis
	default:
		return cmp.Or(f.asked, storeMemory)
	}
}

func (f *storeFlags) validate() (err error) {
	switch kind := f.kind(); {
	case f.env == production && !kind.shared():
		return usageErrorf("--env production needs a store that replicas share: set --redis-url or --redis-rest-url")
	case f.env == production && !f.keySecret.given():
		return usageErrorf("--env production needs --key-secret or --key-secret-file, such as the output of: openssl rand -hex 32")
	case kind == storeRedis && f.redisURL == "":
		return usageErrorf("--store redis needs --redis-url")
	case kind == storeREST && (f.restURL == "" || !f.restToken.given()):
		return usageErrorf("the REST store needs --redis-rest-url and --redis-rest-token")
	case f.sentinelPassword.given() && f.redisMode != resp.Sentinel:
		return usageErrorf("--redis-sentinel-password needs --redis-mode sentinel")
	case f.timeout < 0, f.memoryMiB == 0:
		return usageErrorf("--store-timeout and --memory-mib must be above 0")
	case kind == storeDisabled:
		// It is for a quick diagnosis, so the other flags may stay as they are.
		return nil
	}
	f.flags.Visit(func(flag *pflag.Flag) {
		if owner := ownerOf(flag.Name); owner != "" && owner != f.kind() {
			err = usageErrorf("--%s is for the %s store, and the store is %s", flag.Name, owner, f.kind())
		}
	})
	return err
}

func ownerOf(flag string) storeKind {
	for _, kind := range []storeKind{storeREST, storeRedis, storeMemory} {
		if strings.HasPrefix(flag, string(kind)+"-") {
			return kind
		}
	}
	return ""
}

// open reads each file once, so that a wrong path fails now. The observer may be nil.
func (f *storeFlags) open(observer store.Observer) (store.Store, error) {
	if err := f.validate(); err != nil {
		return nil, err
	}
	keySecret, keyErr := f.keySecret.read()
	_, passwordErr := f.password.read()
	_, tokenErr := f.restToken.read()
	_, tlsErr := f.redisTLS.Client()
	if err := cmp.Or(keyErr, passwordErr, tokenErr, tlsErr); err != nil {
		return nil, err
	}
	shared := redis.Options{Prefix: f.prefix, Secret: keySecret, Observer: observer}
	switch f.kind() {
	case storeRedis:
		options := resp.Options{Options: shared, URL: f.redisURL, Mode: f.redisMode, Timeout: f.timeout}
		if f.sentinelPassword.given() {
			options.SentinelPassword = f.sentinelPassword.read
		}
		if f.password.given() {
			options.Password = f.password.read
		}
		if f.redisTLS != (tlsfiles.Files{}) {
			options.TLS = f.redisTLS.Client
		}
		return resp.Open(options)
	case storeREST:
		return rest.Open(rest.Options{Options: shared, URL: f.restURL, Token: f.restToken.read, Timeout: f.timeout})
	case storeDisabled:
		return disabled.Store{}, nil
	default:
		return memory.New(memory.Options{MaxBytes: int(f.memoryMiB) << 20}), nil
	}
}

// openShared is for the commands that look into a running service's counts. No request waits for them.
func (f *storeFlags) openShared() (store.Store, error) {
	if !f.kind().shared() {
		return nil, usageErrorf("only a shared store can be read from outside the service: give serve's --redis-url or --redis-rest-url, and its --key-secret")
	}
	f.timeout = cmp.Or(f.timeout, 2*time.Second)
	return f.open(nil)
}

// degradation is the reason, if any, why this store will not limit as a deployment should.
func (f *storeFlags) degradation() events.Degradation {
	switch {
	case f.kind() == storeDisabled:
		return events.StoreDisabled
	case f.kind() == storeMemory && f.asked == "":
		return events.RedisNotConfigured
	default:
		return ""
	}
}

func storeFailure(err error) error { return fmt.Errorf("the store does not answer: %w", err) }
