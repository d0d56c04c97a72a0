package jwtclaims

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/MicahParks/jwkset"
	"github.com/MicahParks/keyfunc/v3"
)

const (
	// keyLife is the age from which keys are renewed, so that a withdrawn one stops being trusted.
	keyLife = 5 * time.Minute
	// refetchPause keeps forged tokens from making the service flood the issuer.
	refetchPause = 5 * time.Second
	// fetchTimeout ends a fetch before the next may start.
	fetchTimeout   = 3 * time.Second
	maxKeySetBytes = 1 << 20
)

// keySource has an issuer's keys. It fetches them when a token needs them, and keeps them through a failed fetch.
// One fetch runs at a time, in a goroutine of its own, so a request can stop waiting without ending it.
type keySource struct {
	issuer Issuer
	// latest is nil until a fetch succeeds.
	latest atomic.Pointer[fetchedKeys]

	mu      sync.Mutex
	triedAt time.Time
	// fetching is closed when the running fetch ends, and is nil while none runs.
	fetching chan struct{}
}

type fetchedKeys struct {
	keys *keySet
	at   time.Time
}

type keySet struct {
	keyfunc.Keyfunc
	// digest is the same for the same keys, in whatever order the issuer lists them.
	digest [sha256.Size]byte
}

// get waits only while there are no keys at all. Stale keys serve on while they are renewed.
func (s *keySource) get(ctx context.Context, now time.Time) (*keySet, error) {
	latest := s.latest.Load()
	if latest == nil {
		return s.renew(ctx, now)
	}
	if now.Sub(latest.at) > keyLife {
		s.startFetch(ctx, now)
	}
	return latest.keys, nil
}

// renew waits for a fetch, unless it is too soon for one. Its error is ctx's, or ErrInvalid when there are no keys.
func (s *keySource) renew(ctx context.Context, now time.Time) (*keySet, error) {
	fetching := s.startFetch(ctx, now)
	if fetching != nil {
		select {
		case <-fetching:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	latest := s.latest.Load()
	if latest == nil {
		return nil, ErrInvalid
	}
	return latest.keys, nil
}

// startFetch returns the running fetch, after starting one if it may. It returns nil when none runs.
func (s *keySource) startFetch(ctx context.Context, now time.Time) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.fetching == nil && now.Sub(s.triedAt) >= refetchPause {
		s.triedAt = now
		s.fetching = make(chan struct{})
		// The keys serve every request, so the end of this one must not stop the fetch.
		go s.update(context.WithoutCancel(ctx), now)
	}
	return s.fetching
}

func (s *keySource) endFetch() {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.fetching)
	s.fetching = nil
}

func (s *keySource) update(ctx context.Context, now time.Time) {
	defer s.endFetch()
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	keys, err := s.fetch(ctx)
	if err != nil {
		slog.Warn("cannot get an issuer's keys; tokens that need them count as anonymous",
			"issuer", s.issuer.Name, "error", err)
		return
	}
	s.latest.Store(&fetchedKeys{keys, now})
}

func (s *keySource) fetch(ctx context.Context) (*keySet, error) {
	text, err := s.read(ctx)
	if err != nil {
		return nil, err
	}
	var set jwkset.JWKSMarshal
	if err := json.Unmarshal(text, &set); err != nil {
		return nil, fmt.Errorf("the key set is not JSON: %w", err)
	}
	// A shared secret that is served at a URL is no secret.
	options := jwkset.JWKMarshalOptions{Private: s.issuer.KeysFile != ""}
	storage := jwkset.NewMemoryStorage()
	var usable []string
	for _, marshalled := range set.Keys {
		key, err := jwkset.NewJWKFromMarshal(marshalled, options, jwkset.JWKValidateOptions{SkipAll: true})
		if err != nil || marshalled.USE == jwkset.UseEnc {
			continue
		}
		if err := storage.KeyWrite(ctx, key); err == nil {
			usable = append(usable, fmt.Sprintf("%#v", marshalled))
		}
	}
	if len(usable) == 0 {
		return nil, errors.New("the key set has no signing key")
	}
	slices.Sort(usable)
	lookup, err := keyfunc.New(keyfunc.Options{Storage: storage})
	if err != nil {
		return nil, err
	}
	return &keySet{lookup, sha256.Sum256([]byte(strings.Join(usable, "\n")))}, nil
}

func (s *keySource) read(ctx context.Context) ([]byte, error) {
	if s.issuer.KeysFile != "" {
		return os.ReadFile(s.issuer.KeysFile)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.issuer.KeysURL, nil)
	if err != nil {
		return nil, err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		// The wrapping would quote the URL, query and all.
		return nil, errors.Unwrap(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the issuer answered %d", response.StatusCode)
	}
	return io.ReadAll(io.LimitReader(response.Body, maxKeySetBytes))
}
