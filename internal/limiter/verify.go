package limiter

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"envoy-rls/descriptors"
	"envoy-rls/jwtclaims"
)

// keysShare is the part of a decision's remaining time for which it waits for an issuer's keys.
const keysShare = 0.6

// verifier checks the credentials of one domain, for gateways that cannot.
type verifier struct {
	// identity is a copy, so that a verifier that outlives its policy does not keep that in memory.
	identity descriptors.Identity
	jwt      *jwtclaims.Verifier
}

// verifiers is by domain. One without issuers has none.
type verifiers map[string]*verifier

// newVerifiers takes over each earlier verifier whose identity is unchanged, with the keys that it has fetched.
func newVerifiers(set *descriptors.Set, earlier verifiers) verifiers {
	next := verifiers{}
	for _, policy := range set.Policies {
		if policy.Chain == nil || len(policy.Chain.Identity.Issuers) == 0 {
			continue
		}
		identity := policy.Chain.Identity
		v := earlier[policy.Domain]
		if v == nil || !reflect.DeepEqual(v.identity, identity) {
			v = &verifier{identity: identity, jwt: jwtclaims.NewVerifier(identity.Issuers, identity.Claims)}
		}
		next[policy.Domain] = v
	}
	return next
}

// forRequest is nil unless the request has a credential for the service to verify.
func (all verifiers) forRequest(r *descriptors.Request) *verifier {
	v := all[r.Domain]
	if v == nil || r.Entry(descriptors.EntryAuthorization) == "" {
		return nil
	}
	return v
}

// withClaims returns a copy of the request with the credential's claims. If it fails, the caller stays anonymous.
// The error is then why, if the policy has such a request rejected.
func (v *verifier) withClaims(
	ctx context.Context, r *descriptors.Request, now, deadline time.Time,
) (_ *descriptors.Request, rejection error) {
	ctx, cancel := context.WithTimeout(ctx, shareOf(time.Until(deadline), keysShare))
	defer cancel()
	claims, err := v.verify(ctx, r, now)
	if r.HasJWT && v.identity.RejectInvalid {
		rejection = err
	}

	var entries descriptors.Entries
	for key, value := range claims {
		entries = append(entries, descriptors.Entry{Key: key, Value: value})
	}
	if errors.Is(err, jwtclaims.ErrSeveral) {
		entries = descriptors.Entries{{Key: descriptors.EntryOddAuthorization, Value: "true"}}
	}
	verified := withEntries(r, entries)
	verified.CredentialRejected = errors.Is(err, jwtclaims.ErrInvalid)
	return verified, rejection
}

// verify is lenient only where nothing is rejected. An application may trust a token that has passed the gateway,
// so there the one that it reads must be the one that was verified.
func (v *verifier) verify(ctx context.Context, r *descriptors.Request, now time.Time) (jwtclaims.Claims, error) {
	if r.HasJWT {
		return v.jwt.VerifyToken(ctx, now, r.JWT)
	}
	return v.jwt.Verify(ctx, now, r.Entry(descriptors.EntryAuthorization))
}

// withFilterClaims puts them after all other entries, since the first value of an entry counts.
func withFilterClaims(r *descriptors.Request) *descriptors.Request {
	if len(r.FilterClaims) == 0 {
		return r
	}
	return withEntries(r, r.FilterClaims)
}

func withEntries(r *descriptors.Request, entries descriptors.Entries) *descriptors.Request {
	longer := *r
	longer.Descriptors = append(slices.Clip(r.Descriptors), descriptors.Descriptor{Entries: entries})
	return &longer
}
