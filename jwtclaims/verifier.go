package jwtclaims

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"time"

	"github.com/MicahParks/jwkset"
	"github.com/golang-jwt/jwt/v5"
	lru "github.com/hashicorp/golang-lru/v2"
)

const (
	// cachedTokens bounds the cache, which holds only tokens that verified.
	cachedTokens = 10_000
	clockSkew    = 5 * time.Second
)

// The errors of Verify. None says anything of the token.
var (
	ErrNotJWT  = errors.New("the credential is not a JWT")
	ErrSeveral = errors.New("the credential has several JWTs")
	ErrInvalid = errors.New("the JWT did not verify")
)

// Verifier checks tokens against their issuers' keys. It is safe for concurrent use.
type Verifier struct {
	issuers map[string]*keySource
	sources []Source
	cache   *lru.Cache[[sha256.Size]byte, verified]
}

// verified holds until the token expires or its issuer's keys change. A fetch alone, which any forged token can
// cause, does not end it.
type verified struct {
	caller  Caller
	source  *keySource
	digest  [sha256.Size]byte
	expires *jwt.NumericDate
}

func (v verified) holds(ctx context.Context, now time.Time) bool {
	if v.expires != nil && !now.Before(v.expires.Time) {
		return false
	}
	keys, err := v.source.get(ctx, now)
	return err == nil && keys.digest == v.digest
}

// NewVerifier fetches nothing until a token arrives.
func NewVerifier(issuers []Issuer, sources []Source) *Verifier {
	v := &Verifier{issuers: map[string]*keySource{}, sources: sources}
	v.cache, _ = lru.New[[sha256.Size]byte, verified](cachedTokens) // It fails only for a size below 1.
	for _, issuer := range issuers {
		v.issuers[issuer.Name] = &keySource{issuer: issuer}
	}
	return v
}

// Verify takes an Authorization header's value, with any scheme or none. The caller must not change the result.
// If ctx ends while the token waits for its key, the error is ctx's, and the fetch goes on for later requests.
func (v *Verifier) Verify(ctx context.Context, now time.Time, authorization string) (Caller, error) {
	token, err := findToken(authorization)
	if err != nil {
		return nil, err
	}
	name := sha256.Sum256([]byte(token))
	result, cached := v.cache.Get(name)
	if cached && result.holds(ctx, now) {
		return result.caller, nil
	}
	result, err = v.check(ctx, now, token)
	if err != nil {
		return nil, err
	}
	v.cache.Add(name, result)
	return result.caller, nil
}

func (v *Verifier) check(ctx context.Context, now time.Time, token string) (verified, error) {
	var claims claimSet
	if _, _, err := jwt.NewParser().ParseUnverified(token, &claims); err != nil {
		return verified{}, ErrInvalid
	}
	source := v.issuers[claims.Issuer]
	if source == nil {
		return verified{}, ErrInvalid
	}
	keys, err := source.get(ctx, now)
	if err != nil {
		return verified{}, err
	}
	// The key pins the algorithm: keyfunc compares its alg, and golang-jwt its type.
	parser := jwt.NewParser(jwt.WithAudience(source.issuer.Audiences...), jwt.WithLeeway(clockSkew),
		jwt.WithTimeFunc(func() time.Time { return now }))
	_, fault := parser.ParseWithClaims(token, &claims, keys.KeyfuncCtx(ctx))
	mayHaveNewKey := errors.Is(fault, jwkset.ErrKeyNotFound) || errors.Is(fault, jwt.ErrTokenSignatureInvalid)
	if mayHaveNewKey {
		renewed, err := source.renew(ctx, now)
		if err != nil {
			return verified{}, err
		}
		if renewed.digest != keys.digest {
			keys = renewed
			_, fault = parser.ParseWithClaims(token, &claims, keys.KeyfuncCtx(ctx))
		}
	}
	if fault != nil {
		return verified{}, ErrInvalid
	}
	return verified{CallerOf(claims.raw, v.sources), source, keys.digest, claims.ExpiresAt}, nil
}

// claimSet has the claims that verification needs, and the text of all.
type claimSet struct {
	jwt.RegisteredClaims
	raw json.RawMessage
}

// UnmarshalJSON passes over sub and jti, which may be numbers.
func (c *claimSet) UnmarshalJSON(text []byte) error {
	c.raw = bytes.Clone(text)
	return json.Unmarshal(text, &struct {
		*jwt.RegisteredClaims
		Subject json.RawMessage `json:"sub"`
		ID      json.RawMessage `json:"jti"`
	}{RegisteredClaims: &c.RegisteredClaims})
}
