package jwtclaims

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"strings"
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

// verified holds until the token expires or its issuer's keys are fetched again.
type verified struct {
	caller  Caller
	source  *keySource
	keys    *keySet
	expires *jwt.NumericDate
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
func (v *Verifier) Verify(ctx context.Context, now time.Time, authorization string) (Caller, error) {
	token, err := findToken(authorization)
	if err != nil {
		return nil, err
	}
	name := sha256.Sum256([]byte(token))
	result, cached := v.cache.Get(name)
	if cached && result.keys == result.source.get(ctx, now) && (result.expires == nil || now.Before(result.expires.Time)) {
		return result.caller, nil
	}
	result, ok := v.check(ctx, now, token)
	if !ok {
		return nil, ErrInvalid
	}
	v.cache.Add(name, result)
	return result.caller, nil
}

// findToken takes a JWT wherever it stands, as lenient servers do.
func findToken(authorization string) (token string, err error) {
	for word := range strings.FieldsFuncSeq(authorization, func(r rune) bool { return r <= ' ' || r == ',' || r == '=' || r == '"' }) {
		if strings.Count(word, ".") != 2 || !strings.HasPrefix(word, "ew") && !strings.Contains(word, "ey") {
			continue
		}
		if token != "" {
			return "", ErrSeveral
		}
		token = word
	}
	if token == "" {
		return "", ErrNotJWT
	}
	if len(token) > len("bearer") && strings.EqualFold(token[:len("bearer")], "bearer") {
		token = token[len("bearer"):]
	}
	return token, nil
}

func (v *Verifier) check(ctx context.Context, now time.Time, token string) (result verified, ok bool) {
	var claims claimSet
	if _, _, err := jwt.NewParser().ParseUnverified(token, &claims); err != nil {
		return result, false
	}
	if result.source = v.issuers[claims.Issuer]; result.source == nil {
		return result, false
	}
	if result.keys = result.source.get(ctx, now); result.keys == nil {
		return result, false
	}
	// The key pins the algorithm: keyfunc compares its alg, and golang-jwt its type.
	parser := jwt.NewParser(jwt.WithAudience(result.source.issuer.Audiences...), jwt.WithLeeway(clockSkew),
		jwt.WithTimeFunc(func() time.Time { return now }))
	_, err := parser.ParseWithClaims(token, &claims, result.keys.KeyfuncCtx(ctx))
	if errors.Is(err, jwkset.ErrKeyNotFound) || errors.Is(err, jwt.ErrTokenSignatureInvalid) {
		if renewed := result.source.renew(ctx, now); renewed != result.keys {
			result.keys = renewed
			_, err = parser.ParseWithClaims(token, &claims, renewed.KeyfuncCtx(ctx))
		}
	}
	if err != nil {
		return result, false
	}
	result.caller, result.expires = CallerOf(claims.raw, v.sources), claims.ExpiresAt
	return result, true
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
