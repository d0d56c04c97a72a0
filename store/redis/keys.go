package redis

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"

	"github.com/dchest/siphash"

	"envoy-rls/store"
)

// layoutVersion changes only with a migration of what is stored.
const layoutVersion = "v1"

// tags are the hash tags of all keys. Their cluster slots lie evenly apart, one in each sixteenth of the range.
var tags = [16]string{"u0", "qp", "dj", "wz", "d2", "pv", "uh", "iy", "ly", "h9", "uv", "q6", "rz", "qn", "dt", "ha"}

func tagOf(id store.ID) int { return int(id[0] % uint64(len(tags))) }

type keyMaker struct {
	prefix string
	secret [2]uint64
}

func newKeyMaker(prefix, secret string) keyMaker {
	sum := sha256.Sum256([]byte(secret))
	return keyMaker{
		prefix: prefix + ":" + layoutVersion + ":{",
		secret: [2]uint64{binary.LittleEndian.Uint64(sum[:]), binary.LittleEndian.Uint64(sum[8:])},
	}
}

func (k *keyMaker) identify(b *store.Bucket) store.ID {
	if b.ID != (store.ID{}) {
		return b.ID
	}
	text := make([]byte, 0, 256)
	text = append(text, byte(b.Spec.Algorithm))
	text = binary.AppendVarint(text, b.Spec.IdentityWindow().Milliseconds())
	for _, part := range [...]string{b.Spec.Name, b.Spec.Shape, b.Owner} {
		text = append(binary.AppendUvarint(text, uint64(len(part))), part...)
	}
	first, second := siphash.Hash128(k.secret[0], k.secret[1], text)
	return store.ID{first, second}
}

// appendKey writes "prefix:v1:{tag}:domain:class:limit:hash".
func (k *keyMaker) appendKey(key []byte, b *store.Bucket) []byte {
	key = append(append(append(key, k.prefix...), tags[tagOf(b.ID)]...), "}:"...)
	key = append(append(key, b.Spec.Name...), ':')
	var hash [16]byte
	binary.BigEndian.PutUint64(hash[:], b.ID[0])
	binary.BigEndian.PutUint64(hash[8:], b.ID[1])
	return base64.RawURLEncoding.AppendEncode(key, hash[:])
}

// scratchKey is where the script may write what is no bucket.
func (k *keyMaker) scratchKey(tag int) string { return k.prefix + tags[tag] + "}:clock" }
