package jwtclaims

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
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
	// ErrAudience is an ErrInvalid.
	ErrAudience = fmt.Errorf("%w: it is for another audience", ErrInvalid)
)

// Verifier checks tokens against their issuers' keys. It is safe for concurrent use.
type Verifier struct {
	// issuers is by name.
	issuers map[string]*keyCache
	sources []Source
	// verified is by the token's digest, so that it holds no credential.
	verified *lru.Cache[digest, verifiedToken]
}

type verifiedToken struct {
	proven Claims
	// expires is nil for a token that never does.
	expires    *jwt.NumericDate
	issuerKeys *keyCache
	// keysDigest is that of the key set that verified the token.
	keysDigest digest
}

// stillValid is true until the token expires or its issuer's keys change. A fetch that finds the same keys,
// which any forged token can cause, does not end it.
func (t verifiedToken) stillValid(ctx context.Context, now time.Time) bool {
	expired := t.expires != nil && !now.Before(t.expires.Time)
	if expired {
		return false
	}
	keys, err := t.issuerKeys.get(ctx, now)
	return err == nil && keys.digest == t.keysDigest
}

// NewVerifier fetches nothing until a token arrives.
func NewVerifier(issuers []Issuer, sources []Source) *Verifier {
	// This fails only for a size below 1.
	verified, _ := lru.New[digest, verifiedToken](cachedTokens)
	v := &Verifier{issuers: map[string]*keyCache{}, sources: sources, verified: verified}
	for _, issuer := range issuers {
		v.issuers[issuer.Name] = &keyCache{issuer: issuer}
	}
	return v
}

// Verify takes an Authorization header's value, with any scheme or none. The result is shared, and must not be changed.
// If ctx ends while the token waits for its key, the error is ctx's, and the fetch goes on for later requests.
func (v *Verifier) Verify(ctx context.Context, now time.Time, authorization string) (Claims, error) {
	token, err := findToken(authorization)
	if err != nil {
		return nil, err
	}
	return v.VerifyToken(ctx, now, token)
}

// VerifyToken is Verify for a token with nothing around it.
func (v *Verifier) VerifyToken(ctx context.Context, now time.Time, token string) (Claims, error) {
	tokenDigest := sha256.Sum256([]byte(token))
	earlier, found := v.verified.Get(tokenDigest)
	if found && earlier.stillValid(ctx, now) {
		return earlier.proven, nil
	}
	result, err := v.verifyAnew(ctx, now, token)
	if err != nil {
		return nil, err
	}
	v.verified.Add(tokenDigest, result)
	return result.proven, nil
}

func (v *Verifier) verifyAnew(ctx context.Context, now time.Time, token string) (verifiedToken, error) {
	// The claims say whose keys to use, and are trusted once those have verified the token.
	var claims claimSet
	if _, _, err := jwt.NewParser().ParseUnverified(token, &claims); err != nil {
		return verifiedToken{}, ErrInvalid
	}
	issuerKeys := v.issuers[claims.Issuer]
	if issuerKeys == nil {
		return verifiedToken{}, ErrInvalid
	}
	keys, err := checkToken(ctx, now, token, issuerKeys)
	if err != nil {
		return verifiedToken{}, err
	}
	return verifiedToken{
		proven:     ClaimsOf(claims.raw, v.sources),
		expires:    claims.ExpiresAt,
		issuerKeys: issuerKeys,
		keysDigest: keys.digest,
	}, nil
}

// checkToken checks the signature, the audience and the times. It returns the key set that verified the token.
func checkToken(ctx context.Context, now time.Time, token string, issuerKeys *keyCache) (*keySet, error) {
	// No list of algorithms is needed, since the key pins it: keyfunc compares its alg, and golang-jwt its type.
	parser := jwt.NewParser(
		jwt.WithAudience(issuerKeys.issuer.Audiences...),
		jwt.WithLeeway(clockSkew),
		jwt.WithTimeFunc(func() time.Time { return now }),
	)
	keys, err := issuerKeys.get(ctx, now)
	if err != nil {
		return nil, err
	}
	_, err = parser.ParseWithClaims(token, &claimSet{}, keys.KeyfuncCtx(ctx))
	if err == nil {
		return keys, nil
	}
	issuerMayHaveNewKey := errors.Is(err, jwkset.ErrKeyNotFound) || errors.Is(err, jwt.ErrTokenSignatureInvalid)
	if !issuerMayHaveNewKey {
		return nil, invalidFor(err)
	}

	renewed, err := issuerKeys.renew(ctx, now)
	if err != nil {
		return nil, err
	}
	if renewed.digest == keys.digest {
		return nil, ErrInvalid
	}
	if _, err := parser.ParseWithClaims(token, &claimSet{}, renewed.KeyfuncCtx(ctx)); err != nil {
		return nil, invalidFor(err)
	}
	return renewed, nil
}

// invalidFor keeps nothing of the parser's error, which may quote the token.
func invalidFor(cause error) error {
	// The audience is the only claim that is required.
	isForAnother := errors.Is(cause, jwt.ErrTokenInvalidAudience) || errors.Is(cause, jwt.ErrTokenRequiredClaimMissing)
	if isForAnother && !errors.Is(cause, jwt.ErrTokenExpired) {
		return ErrAudience
	}
	return ErrInvalid
}

// claimSet has the claims that verification needs, and the text of all.
type claimSet struct {
	jwt.RegisteredClaims
	raw json.RawMessage
}

// UnmarshalJSON passes over sub and jti. Some issuers make them numbers, which RegisteredClaims would not take.
func (c *claimSet) UnmarshalJSON(text []byte) error {
	c.raw = bytes.Clone(text)
	lenient := struct {
		*jwt.RegisteredClaims
		Subject json.RawMessage `json:"sub"`
		ID      json.RawMessage `json:"jti"`
	}{RegisteredClaims: &c.RegisteredClaims}
	return json.Unmarshal(text, &lenient)
}
