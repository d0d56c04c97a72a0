package pack_test

import (
	"strings"
	"testing"

	"envoy-rls/internal/pack"
)

func TestTheFormatIsFixed(t *testing.T) {
	long := strings.Repeat("x", 200)
	got := string(pack.Append(nil, "", "ab", long))
	if want := "\x00\x02ab\xc8\x01" + long; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzCut(f *testing.F) {
	f.Add("", "\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01")
	f.Add("sub", "\x05ab")
	f.Fuzz(func(t *testing.T, part, tail string) {
		packed := string(pack.Append(nil, part))
		first, rest, ok := pack.Cut(packed + tail)
		if !ok || first != part || rest != tail {
			t.Errorf("%q before %q came back as %q and %q", part, tail, first, rest)
		}
		if _, _, ok := pack.Cut(packed[:len(packed)-1]); ok {
			t.Errorf("%q was read without its last byte", packed)
		}
		first, rest, ok = pack.Cut(tail)
		if ok && !strings.HasSuffix(tail, first+rest) {
			t.Errorf("%q gave %q and %q", tail, first, rest)
		}
	})
}
