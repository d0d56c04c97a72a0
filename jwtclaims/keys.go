package jwtclaims

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/MicahParks/jwkset"
	"github.com/MicahParks/keyfunc/v3"
)

const (
	// keyLife is how long a withdrawn key may still be trusted, while its issuer can be reached.
	keyLife = 5 * time.Minute
	// refetchPause keeps forged tokens from making the service flood the issuer.
	refetchPause = 5 * time.Second
	// fetchTimeout is below Envoy's wait for the whole decision.
	fetchTimeout   = 3 * time.Second
	maxKeySetBytes = 1 << 20
)

// keySource has an issuer's keys. It fetches them when a token needs them, and keeps them through a failed fetch.
type keySource struct {
	issuer  Issuer
	current atomic.Pointer[keySet]

	fetching sync.Mutex
	triedAt  time.Time
}

type keySet struct {
	keyfunc.Keyfunc
	fetchedAt time.Time
}

// get returns nil while there are no keys. Stale keys serve others while one caller renews them.
func (s *keySource) get(ctx context.Context, now time.Time) *keySet {
	keys := s.current.Load()
	if keys == nil {
		return s.renew(ctx, now)
	}
	if now.Sub(keys.fetchedAt) > keyLife && s.fetching.TryLock() {
		defer s.fetching.Unlock()
		return s.fetchUnlessTried(ctx, now)
	}
	return keys
}

func (s *keySource) renew(ctx context.Context, now time.Time) *keySet {
	s.fetching.Lock()
	defer s.fetching.Unlock()
	return s.fetchUnlessTried(ctx, now)
}

func (s *keySource) fetchUnlessTried(ctx context.Context, now time.Time) *keySet {
	if now.Sub(s.triedAt) >= refetchPause {
		s.triedAt = now
		// The keys serve every request, so the end of this one must not stop the fetch.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), fetchTimeout)
		defer cancel()
		if keys, err := s.fetch(ctx); err != nil {
			slog.Warn("cannot get an issuer's keys; tokens that need them count as anonymous", "issuer", s.issuer.Name, "error", err)
		} else {
			s.current.Store(&keySet{keys, now})
		}
	}
	return s.current.Load()
}

func (s *keySource) fetch(ctx context.Context) (keyfunc.Keyfunc, error) {
	text, err := s.read(ctx)
	if err != nil {
		return nil, err
	}
	var set jwkset.JWKSMarshal
	if err := json.Unmarshal(text, &set); err != nil {
		return nil, fmt.Errorf("the key set is not JSON: %w", err)
	}
	storage, usable := jwkset.NewMemoryStorage(), 0
	for _, marshalled := range set.Keys {
		// A shared secret that is served at a URL is no secret.
		options := jwkset.JWKMarshalOptions{Private: s.issuer.KeysFile != ""}
		key, err := jwkset.NewJWKFromMarshal(marshalled, options, jwkset.JWKValidateOptions{SkipAll: true})
		if err == nil && marshalled.USE != jwkset.UseEnc && storage.KeyWrite(ctx, key) == nil {
			usable++
		}
	}
	if usable == 0 {
		return nil, errors.New("the key set has no signing key")
	}
	return keyfunc.New(keyfunc.Options{Storage: storage})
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
