package process

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"
)

const (
	startTimeout = time.Minute
	pollInterval = 10 * time.Millisecond
)

// AwaitListening waits until address accepts connections.
func (p *Process) AwaitListening(address string) error {
	return p.await(func() error {
		conn, err := net.DialTimeout("tcp", address, time.Second)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// AwaitOK waits until a GET of url succeeds.
func (p *Process) AwaitOK(url string) error {
	return p.await(func() error {
		_, err := Get(url)
		return err
	})
}

// await polls ready until it succeeds. If the child ends first or never gets there, the error has its output.
func (p *Process) await(ready func() error) error {
	deadline := time.After(startTimeout)
	for {
		err := ready()
		if err == nil {
			return nil
		}
		select {
		case <-p.exited:
			return fmt.Errorf("%s ended early:\n%s", p.name(), p.Output())
		case <-deadline:
			return fmt.Errorf("%s is not ready: %w\n%s", p.name(), err, p.Output())
		case <-time.After(pollInterval):
		}
	}
}

var client = &http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}

// Get returns the body of a response. Any status but 200 is an error.
func Get(url string) (string, error) {
	response, err := client.Get(url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s answered %d: %s", url, response.StatusCode, strings.TrimSpace(string(body)))
	}
	return string(body), err
}
