package e2e

import (
	"fmt"
	"io"
	"net/http"

	"envoy-rls/test/testbed"
)

const (
	faultStreamer  = "streaming"
	faultStreamEnd = "the end"
)

// faultStreams are responses that stay open from one episode to the next, and so for many leases.
// They hold all the slots of their caller.
type faultStreams struct {
	bodies []io.Reader
	// followed leaves out those whose replica has been killed.
	followed int
	// drainers have had SIGTERM, and stay until their streams have ended.
	drainers []*faultReplica
}

func (rig *faultRig) openStreams() {
	client := &http.Client{Transport: rig.client.Transport}
	for len(rig.streams.bodies) < faultStreamLimit {
		url := "http://" + rig.gateway + "/" + faultStreamClass.name() + "?stream"
		outgoing, err := http.NewRequestWithContext(rig.t.Context(), http.MethodPost, url, nil)
		testbed.NoError(rig.t, err)
		outgoing.Header.Set("Authorization", "Bearer "+tokenOf(faultStreamer))
		response, err := client.Do(outgoing)
		testbed.NoError(rig.t, err)
		rig.t.Cleanup(func() { _ = response.Body.Close() })
		if response.StatusCode != http.StatusOK {
			rig.t.Fatalf("a stream is answered with %d", response.StatusCode)
		}
		rig.streams.bodies = append(rig.streams.bodies, response.Body)
		rig.streams.followed++
	}
}

// endStreams checks that no fault has cut one, and that their slots come back.
func (rig *faultRig) endStreams() {
	rig.application.endStreams()
	for _, body := range rig.streams.bodies {
		if text, err := io.ReadAll(body); string(text) != faultStreamEnd || err != nil {
			rig.t.Errorf("a stream has ended with %q: %v", text, err)
		}
	}
	for _, r := range rig.streams.drainers {
		r.awaitCleanExit(rig.t, faultTimeout)
	}
	rig.streams = faultStreams{}
	rig.await(func() error {
		if held := rig.inspect(faultStreamer)[faultStreamClass.name()]; held > 0 {
			return fmt.Errorf("streams that have ended hold %d slots", held)
		}
		return nil
	})
}

// needsReplacing reports whether some stream is on a replica that is gone or leaving.
func (s *faultStreams) needsReplacing() bool {
	return s.followed < len(s.bodies) || len(s.drainers) > 0
}

// streamsOn is for a moment when no other request is open.
func (rig *faultRig) streamsOn(r *faultReplica) int { return r.read(rig.t, "followed_requests") }
