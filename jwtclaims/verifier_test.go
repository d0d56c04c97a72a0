package jwtclaims_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"envoy-rls/jwtclaims"
	"envoy-rls/test/sample"
	"envoy-rls/test/testbed"
)

var (
	first, second = sample.NewIssuer("issuer"), sample.NewIssuer("issuer")
	sources       = []jwtclaims.Source{
		{Entry: "sub", Paths: []jwtclaims.Path{{"sub"}}},
		{Entry: "team", Paths: []jwtclaims.Path{{"org", "team"}, {"team"}}},
	}
)

// keyServer serves keys, or fails when they are empty.
type keyServer struct {
	keys    atomic.Pointer[string]
	fetches atomic.Int64
}

func startVerifier(t *testing.T, keys string) (*jwtclaims.Verifier, *keyServer) {
	k := &keyServer{}
	k.keys.Store(&keys)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if k.fetches.Add(1); *k.keys.Load() == "" {
			w.WriteHeader(http.StatusBadGateway)
		}
		fmt.Fprint(w, *k.keys.Load())
	}))
	t.Cleanup(server.Close)
	return jwtclaims.NewVerifier([]jwtclaims.Issuer{{Name: "issuer", Audiences: []string{"web", "api"}, KeysURL: server.URL}}, sources), k
}

func signed(t *testing.T, method jwt.SigningMethod, key any) string {
	token, err := jwt.NewWithClaims(method, jwt.MapClaims{"iss": "issuer", "aud": "api", "sub": "a"}).SignedString(key)
	if err != nil {
		t.Fatal(err)
	}
	return token
}

func TestVerify(t *testing.T) {
	verifier, server := startVerifier(t, strings.Replace(first.Keys(), "[", `[{"kty":"unheard"},`, 1))
	testbed.Equal(t, "fetches before any token", server.fetches.Load(), 0)
	now := time.Now()
	for name, c := range map[string]struct{ token, want string }{
		"plain":             {"bEaReR  " + first.Token(jwt.MapClaims{"sub": "a", "team": []string{"x"}}), `map[sub:a team:["x"]] <nil>`},
		"numbers":           {first.Token(jwt.MapClaims{"sub": 9007199254740993, "org": map[string]int{"team": 7}, "team": "x"}), "map[sub:9007199254740993 team:7] <nil>"},
		"among other words": {"Bearer" + first.Token(jwt.MapClaims{"sub": "a"}) + "== x", "map[sub:a] <nil>"},
		"two":               {"Bearer " + first.Token(nil) + ",Bearer " + first.Token(nil), jwtclaims.ErrSeveral.Error()},
		"opaque":            {"Bearer abc", jwtclaims.ErrNotJWT.Error()},
		"expired":           {first.Token(jwt.MapClaims{"exp": now.Unix() - 10}), "did not verify"},
		"not yet valid":     {first.Token(jwt.MapClaims{"nbf": now.Unix() + 60}), "did not verify"},
		"another audience":  {first.Token(jwt.MapClaims{"aud": "other"}), "did not verify"},
		"no audience":       {first.Token(jwt.MapClaims{"aud": nil}), "did not verify"},
		"another issuer":    {first.Token(jwt.MapClaims{"iss": "other"}), "did not verify"},
		"another key":       {second.Token(nil), "did not verify"},
		"no algorithm":      {signed(t, jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType), "did not verify"},
		"the key as secret": {signed(t, jwt.SigningMethodHS256, []byte(first.Keys())), "did not verify"},
	} {
		if got := fmt.Sprint(verifier.Verify(t.Context(), now, c.token)); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
	testbed.Equal(t, "fetches", server.fetches.Load(), 1)
}

func TestRotationExpiryAndOutages(t *testing.T) {
	verifier, server := startVerifier(t, first.Keys())
	old, renewed, start := first.Token(nil), second.Token(nil), time.Now()
	for i, step := range []struct {
		at          time.Duration
		keys, token string
		valid       bool
		fetches     int64
	}{
		{0, first.Keys(), old, true, 1},
		{time.Second, second.Keys(), renewed, false, 1},
		{6 * time.Second, second.Keys(), renewed, true, 2},
		{7 * time.Second, second.Keys(), old, false, 2},
		{10 * time.Minute, "", renewed, true, 3},
		{10 * time.Minute, "", renewed, true, 3},
		{11 * time.Minute, first.Keys(), renewed, true, 4},
		{11 * time.Minute, first.Keys(), renewed, false, 4},
		{59 * time.Minute, first.Keys(), old, true, 5},
		{61 * time.Minute, first.Keys(), old, false, 5},
	} {
		server.keys.Store(&step.keys)
		_, err := verifier.Verify(t.Context(), start.Add(step.at), step.token)
		verifier.AwaitFetches()
		if (err == nil) != step.valid || server.fetches.Load() != step.fetches {
			t.Errorf("step %d: %v, after %d fetches", i+1, err, server.fetches.Load())
		}
	}
}

func TestASharedSecretCountsOnlyFromAFile(t *testing.T) {
	secret := []byte(strings.Repeat("s", 32))
	keys, token := `{"keys":[{"kty":"oct","k":"`+base64.RawURLEncoding.EncodeToString(secret)+`"}]}`, signed(t, jwt.SigningMethodHS256, secret)
	published, _ := startVerifier(t, keys)
	if _, err := published.Verify(t.Context(), time.Now(), token); !errors.Is(err, jwtclaims.ErrInvalid) {
		t.Errorf("from a URL: %v", err)
	}
	file := testbed.WriteFile(t, filepath.Join(t.TempDir(), "keys.json"), keys)
	private := jwtclaims.NewVerifier([]jwtclaims.Issuer{{Name: "issuer", Audiences: []string{"api"}, KeysFile: file}}, sources)
	if _, err := private.Verify(t.Context(), time.Now(), token); err != nil {
		t.Errorf("from a file: %v", err)
	}
}
