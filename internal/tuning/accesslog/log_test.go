package accesslog

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"envoy-rls/test/testbed"
)

func TestAShuffledLogComesOutInOrder(t *testing.T) {
	const lines = 2*runLength + 500
	var text strings.Builder
	text.WriteString("\ufeff")
	for _, i := range rand.New(rand.NewPCG(1, 1)).Perm(lines) {
		fmt.Fprintf(&text, `{"time":%q,"path":"/%d"}`+"\r\n", time.Unix(int64(i), 0).UTC().Format(time.RFC3339), i)
	}
	text.WriteString("\n{" + strings.Repeat(" ", 3<<20) + "}\n")
	log := New([]string{"path"})
	defer log.Close()
	if err := log.Add("log", strings.NewReader(text.String())); err != nil {
		t.Fatal(err)
	}
	testbed.Equal(t, "the unreadable line", log.FirstUnreadable, fmt.Sprint("log:", lines+2, ": it is longer than 1 MiB"))
	next := 0
	err := log.InOrder(func(r Record) {
		if r.Time().Unix() != int64(next) || r.Fields().Get("path") != "/"+strconv.Itoa(next) {
			t.Fatalf("record %d is %v", next, r.Fields())
		}
		next++
	})
	if err != nil || next != lines || len(log.unsorted) > runLength {
		t.Errorf("%d records, of which %d were in memory: %v", next, len(log.unsorted), err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(`{"start_time":"2027-03-01T12:00:00Z","path":"/a?secret","sub":["\u0000"],"authority":null}`)
	f.Add(`[2027-03-01T12:00:00.000Z] "GET /a?secret HTTP/1.1" 200 - 0 2 3 2 "192.0.2.1" "curl" "id" "example.com" "10.0.0.1:80"`)
	f.Add(`[2027-03-01T12:00:02.000Z] "GET /a HTTP/2" 200 - x - "-" 0 2 3 2 "-" "curl" "id" "a" "b" c d e 192.0.2.1:5 - default`)
	f.Fuzz(func(t *testing.T, text string) {
		log := New([]string{"path", "sub", "host", "remote_address"})
		if err := log.Add("log", strings.NewReader(text)); err != nil {
			t.Fatal(err)
		}
		var records int64
		_ = log.InOrder(func(r Record) {
			if records++; r.Fields().Get("path") == "" || strings.Contains(r.Fields().Get("path"), "?") {
				t.Errorf("%q gave %v", text, r.Fields())
			}
		})
		testbed.Equal(t, "records", records, log.Read)
	})
}
