package e2e

import (
	"io"
	"net/http"
	"sync"
	"time"

	"envoy-rls/test/sample"
)

// faultWorkTime makes the requests of an in_flight limit overlap.
const faultWorkTime = 30 * time.Millisecond

// faultApplication is the upstream. It notes how many requests of an account were open at once.
type faultApplication struct {
	mu sync.Mutex
	// open and most are by the name of the account.
	open, most map[string]int
	// streamsEnd is closed to end the streams that are open, and then replaced.
	streamsEnd chan struct{}
}

func newFaultApplication() *faultApplication {
	return &faultApplication{open: map[string]int{}, most: map[string]int{}, streamsEnd: make(chan struct{})}
}

func (a *faultApplication) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Query().Has("stream") {
		a.stream(w, r)
		return
	}
	// The count ends before the response starts, and so before Envoy can release the slot.
	if account := r.URL.Query().Get("slot"); account != "" {
		a.count(account, 1)
		time.Sleep(faultWorkTime)
		a.count(account, -1)
	}
	sample.Echo(w, r)
}

func (a *faultApplication) stream(w http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	end := a.streamsEnd
	a.mu.Unlock()
	_ = http.NewResponseController(w).Flush()
	select {
	case <-end:
		_, _ = io.WriteString(w, faultStreamEnd)
	case <-r.Context().Done():
	}
}

func (a *faultApplication) endStreams() {
	a.mu.Lock()
	defer a.mu.Unlock()
	close(a.streamsEnd)
	a.streamsEnd = make(chan struct{})
}

func (a *faultApplication) count(account string, change int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.open[account] += change
	a.most[account] = max(a.most[account], a.open[account])
}

// takeMostOpen returns the most that were open at once, and starts the count afresh.
func (a *faultApplication) takeMostOpen(account string) int {
	a.mu.Lock()
	defer a.mu.Unlock()
	most := a.most[account]
	delete(a.most, account)
	return most
}
