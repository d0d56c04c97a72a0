package load

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"envoy-rls/test/testbed"
)

func numberedItems(count int, format string) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func TestWhatWouldNotFitInMemoryIsRefusedBeforeItIsBuilt(t *testing.T) {
	const (
		tooMany      = "over 1,600,000 keys and values"
		maxAllocated = 100 << 20
	)
	callers := withLimits(byIP) + "callers: "
	// Its aliases unfold into half a million values, of which nothing is built.
	other := "apiVersion: v1\nkind: Other\na: &a [" + strings.Repeat("1,", 1000) +
		"]\nb: [" + strings.Repeat("*a,", 500) + "]"
	for name, c := range map[string]struct {
		text   string
		copies int
		want   string
	}{
		"a list in brackets":  {callers + "[" + strings.Repeat("1,", 2_000_000) + "]", 1, tooMany},
		"a list with dashes":  {callers + strings.Repeat("\n-", 2_000_000), 1, tooMany},
		"keys without values": {callers + "{" + strings.Repeat("a,", 900_000) + "}", 1, tooMany},
		"a map":               {strings.Repeat("a:\n", 900_000), 1, tooMany},
		"files together":      {other, 4, tooMany},
		"aliases of a long text": {
			"a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 100) + "]", 1, "64 MiB of text",
		},
		"hosts times routes": {
			"domain: d\nclasses: { a: { hosts: [" + numberedItems(1000, "h%d,") + "], routes: [" +
				numberedItems(1000, "/r%d,") + "] } }", 1, "once for each host",
		},
		"limits times tiers": {
			"domain: d\ntiers: {" + numberedItems(5000, "t%d: 2,") + "}\nclasses:\n" +
				numberedItems(500, "  c%d: { tiered: true, limits: ["+byIP+"] }\n"), 1, "once for each tier",
		},
	} {
		files := make([]File, c.copies)
		for i := range files {
			files[i] = File{"p.yaml", []byte(c.text)}
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := Parse(files...)
		runtime.ReadMemStats(&after)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: %.300v", name, err)
		}
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > maxAllocated {
			t.Errorf("%s: took %d MiB", name, allocated>>20)
		}
	}
}

func TestReadingStopsAfterAThousandMistakes(t *testing.T) {
	long := strings.Repeat("x", 100_000)
	_, err := parse(withLimits(byIP) + "headers: " + long + "\ncallers: [" + strings.Repeat("1,", 20_000) + "]")
	if err == nil {
		t.Fatal("it loaded")
	}
	lines := strings.Split(err.Error(), "\n")
	testbed.Equal(t, "lines", len(lines), 1001)
	testbed.Contains(t, lines[len(lines)-1], "reading stops after 1,000 mistakes")
	testbed.Equal(t, "a long value is quoted whole", strings.Contains(err.Error(), long), false)
}

func TestWarningsAreBoundedAndThePolicyLoads(t *testing.T) {
	set, err := parse("domain: d\ndescriptors:\n" + numberedItems(1500, "  - { key: k%d, unit: day }\n"))
	if err != nil {
		t.Fatal(err)
	}
	testbed.Equal(t, "warnings", len(set.Warnings), 1001)
}

func TestAFolderHasALimitOfItsOwn(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"a.yaml", "b.yaml", "c.yaml"} {
		if err := os.Truncate(testbed.WriteFile(t, filepath.Join(dir, name), ""), 11<<20); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := ReadFiles(dir); err == nil || !strings.Contains(err.Error(), "larger than 32 MiB together") {
		t.Errorf("got %v", err)
	}
}
