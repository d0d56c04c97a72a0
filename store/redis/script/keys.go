package script

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"

	"github.com/dchest/siphash"

	"envoy-rls/internal/pack"
	"envoy-rls/store"
)

// layoutVersion changes only with a migration of what is stored.
const layoutVersion = "v1"

// Tags is over how many hash tags the keys are spread.
const Tags = 16

// tagNames are chosen so that a Cluster's hash slots for them lie evenly apart, one in each sixteenth of the range.
var tagNames = [Tags]string{
	"u0", "qp", "dj", "wz", "d2", "pv", "uh", "iy", "ly", "h9", "uv", "q6", "rz", "qn", "dt", "ha",
}

// TagOf is the number of the hash tag in a bucket's key.
func TagOf(id store.ID) int { return int(id[0] % Tags) }

// halfBytes is the size of half an ID, and of half a SipHash key.
const halfBytes = 8

// Keys names buckets in Redis.
type Keys struct {
	// start is what every key has before its hash tag.
	start  string
	secret [2]uint64
}

// NewKeys takes the start of every key, and the secret that keys the hash in it.
func NewKeys(prefix, secret string) *Keys {
	sum := sha256.Sum256([]byte(secret))
	return &Keys{
		start:  prefix + ":" + layoutVersion + ":",
		secret: [2]uint64{binary.LittleEndian.Uint64(sum[:]), binary.LittleEndian.Uint64(sum[halfBytes:])},
	}
}

// Identify returns the bucket's ID if it has one, and otherwise the hash of its Spec and Owner.
func (k *Keys) Identify(b *store.Bucket) store.ID {
	if b.ID != (store.ID{}) {
		return b.ID
	}
	// An identity of this size needs no allocation.
	const usualBytes = 256
	identity := make([]byte, 0, usualBytes)
	identity = append(identity, byte(b.Spec.Algorithm))
	identity = binary.AppendVarint(identity, b.Spec.IdentityWindow().Milliseconds())
	identity = pack.Append(identity, b.Spec.Name, b.Spec.Shape, b.Owner)
	first, second := siphash.Hash128(k.secret[0], k.secret[1], identity)
	return store.ID{first, second}
}

// appendKey writes "prefix:v1:{tag}:domain:class:limit:hash".
func (k *Keys) appendKey(key []byte, b *store.Bucket) []byte {
	key = k.appendThroughTag(key, TagOf(b.ID))
	key = append(key, b.Spec.Name...)
	key = append(key, ':')
	var hash [2 * halfBytes]byte
	binary.BigEndian.PutUint64(hash[:], b.ID[0])
	binary.BigEndian.PutUint64(hash[halfBytes:], b.ID[1])
	return base64.RawURLEncoding.AppendEncode(key, hash[:])
}

// scratchKey is "prefix:v1:{tag}:clock", where the script may write what is no bucket.
func (k *Keys) scratchKey(tag int) string { return string(k.appendThroughTag(nil, tag)) + "clock" }

func (k *Keys) appendThroughTag(key []byte, tag int) []byte {
	key = append(key, k.start...)
	key = append(key, '{')
	key = append(key, tagNames[tag]...)
	return append(key, "}:"...)
}
