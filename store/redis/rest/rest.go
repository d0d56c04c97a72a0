// Package rest is the store on a server that speaks Upstash's REST protocol.
package rest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"envoy-rls/store/redis"
)

// DefaultTimeout allows for a server in another network, and for a TLS handshake.
const DefaultTimeout = time.Second

// A host bills each command, so a healthy server is probed seldom.
const probeEvery = time.Minute

// idleConnLife keeps a connection from one probe to the next.
const idleConnLife = probeEvery * 3 / 2

// maxReply is far above the reply to the largest batch.
const maxReply = 1 << 20

// Options needs a URL and a token.
type Options struct {
	redis.Options
	URL string
	// Token is asked for each call.
	Token   func() (string, error)
	Timeout time.Duration
}

// Open fails only on bad options. The server may come up later.
func Open(options Options) (*redis.Store, error) {
	u, err := url.Parse(options.URL)
	if err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Host == "" || u.User != nil || u.RawQuery != "" {
		return nil, errors.New("the REST URL must be https://host, with the token given apart")
	}
	if options.Token == nil {
		return nil, errors.New("the REST store needs a token")
	}
	// Over HTTP/2 the probes would share a connection that has died in silence, and never find the server.
	onlyHTTP1 := new(http.Protocols)
	onlyHTTP1.SetHTTP1(true)
	pool := &http.Transport{Proxy: http.ProxyFromEnvironment, Protocols: onlyHTTP1, IdleConnTimeout: idleConnLife}
	client := &http.Client{
		Transport:     pool,
		Timeout:       redis.LateReplyWait,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	server := redis.Server{
		Transport: transport{client, options.URL, options.Token},
		Timeout:   cmp.Or(options.Timeout, DefaultTimeout), ProbeEvery: probeEvery,
	}
	return redis.Open(server, options.Options)
}

type transport struct {
	client *http.Client
	url    string
	token  func() (string, error)
}

// Run posts the command as a JSON array. Go sends a POST again only when none of it was written.
func (t transport) Run(ctx context.Context, call redis.Call) ([]int64, error) {
	token, err := t.token()
	if err != nil {
		return nil, redis.DefiniteError{Cause: err}
	}
	var sent atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: func() { sent.Store(true) }})
	response, err := t.post(ctx, call, token)
	if err != nil && !sent.Load() {
		return nil, redis.DefiniteError{Cause: err}
	} else if err != nil {
		return nil, err
	}
	defer response.Body.Close()

	result, err := readReply(response, token)
	// After any other failure, such as a proxy's 502, the command may have run.
	turnedAway := response.StatusCode != http.StatusOK && response.StatusCode < http.StatusInternalServerError
	if turnedAway {
		return nil, redis.DefiniteError{Cause: err}
	}
	return result, err
}

func (t transport) post(ctx context.Context, call redis.Call, token string) (*http.Response, error) {
	head := []string{call.Command, call.Script, strconv.Itoa(len(call.Keys))}
	body, err := json.Marshal(slices.Concat(head, call.Keys, call.Arguments))
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, t.url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	request.Header.Set("Content-Type", "application/json")
	return t.client.Do(request)
}

func readReply(response *http.Response, token string) ([]int64, error) {
	var reply struct {
		Result []int64 `json:"result"`
		Error  string  `json:"error"`
	}
	text, err := io.ReadAll(io.LimitReader(response.Body, maxReply))
	if err == nil {
		err = json.Unmarshal(text, &reply)
	}
	switch {
	case reply.Error != "":
		words := strings.ReplaceAll(reply.Error, token, "***")
		return nil, fmt.Errorf("the REST store answered %d: %.300s", response.StatusCode, words)
	case response.StatusCode != http.StatusOK:
		return nil, fmt.Errorf("the REST store answered %d", response.StatusCode)
	case err != nil:
		return nil, fmt.Errorf("reading the REST store's reply: %w", err)
	}
	return reply.Result, nil
}

func (t transport) Close() error {
	t.client.CloseIdleConnections()
	return nil
}
