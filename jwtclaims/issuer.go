package jwtclaims

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/MicahParks/jwkset"
	"github.com/MicahParks/keyfunc/v3"
)

const maxKeySetBytes = 1 << 20

// Issuer is a trusted source of tokens.
type Issuer struct {
	// Name is the value of the iss claim.
	Name string
	// Audiences has at least one element. A token must name one of them.
	Audiences []string
	// Exactly one of KeysURL and KeysFile locates the key set. KeysFile is an absolute path.
	KeysURL, KeysFile string
}

// keySet has the keys with which an issuer signs.
type keySet struct {
	keyfunc.Keyfunc
	// digest is the same for the same keys, in whatever order the issuer lists them.
	digest digest
}

type digest [sha256.Size]byte

// fetchKeys passes over the keys that cannot verify a signature, and fails if none is left.
func (i Issuer) fetchKeys(ctx context.Context) (*keySet, error) {
	text, err := i.readKeys(ctx)
	if err != nil {
		return nil, err
	}
	var listed jwkset.JWKSMarshal
	if err := json.Unmarshal(text, &listed); err != nil {
		return nil, fmt.Errorf("the key set is not JSON: %w", err)
	}
	// A shared secret that is served at a URL is no secret.
	takesSecrets := i.KeysFile != ""
	options := jwkset.JWKMarshalOptions{Private: takesSecrets}
	storage := jwkset.NewMemoryStorage()
	var usable []jwkset.JWKMarshal
	for _, fields := range listed.Keys {
		key, err := jwkset.NewJWKFromMarshal(fields, options, jwkset.JWKValidateOptions{SkipAll: true})
		if err != nil || fields.USE == jwkset.UseEnc {
			continue
		}
		if err := storage.KeyWrite(ctx, key); err == nil {
			usable = append(usable, fields)
		}
	}
	if len(usable) == 0 {
		return nil, errors.New("the key set has no signing key")
	}
	finder, err := keyfunc.New(keyfunc.Options{Storage: storage})
	if err != nil {
		return nil, err
	}
	return &keySet{Keyfunc: finder, digest: digestOf(usable)}, nil
}

func digestOf(keys []jwkset.JWKMarshal) digest {
	texts := make([]string, len(keys))
	for i, key := range keys {
		texts[i] = fmt.Sprintf("%#v", key)
	}
	slices.Sort(texts)
	return sha256.Sum256([]byte(strings.Join(texts, "\n")))
}

func (i Issuer) readKeys(ctx context.Context) ([]byte, error) {
	if i.KeysFile != "" {
		return os.ReadFile(i.KeysFile)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, i.KeysURL, nil)
	if err != nil {
		return nil, err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		// The outer error quotes the URL, whose query may hold a secret.
		return nil, errors.Unwrap(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the issuer answered %d", response.StatusCode)
	}
	return io.ReadAll(io.LimitReader(response.Body, maxKeySetBytes))
}
