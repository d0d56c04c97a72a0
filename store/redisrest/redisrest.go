// Package redisrest is the store on a server that speaks Upstash's REST protocol.
package redisrest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"envoy-rls/store/remote"
)

// DefaultTimeout allows for a server in another network, and for a TLS handshake.
const DefaultTimeout = time.Second

// A host bills each command, so a healthy idle server is asked seldom.
const idleProbe = time.Minute

// maxReply is far above the reply to the largest batch.
const maxReply = 1 << 20

// Options needs a URL and a token.
type Options struct {
	remote.Options
	URL string
	// Token is asked for each call.
	Token   func() (string, error)
	Timeout time.Duration
}

// Open fails only on bad options. The server may come up later.
func Open(options Options) (*remote.Store, error) {
	u, err := url.Parse(options.URL)
	if err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Host == "" || u.User != nil || u.RawQuery != "" {
		return nil, errors.New("the REST URL must be https://host, with the token given apart")
	}
	if options.Token == nil {
		return nil, errors.New("the REST store needs a token")
	}
	client := &http.Client{
		Transport:     http.DefaultTransport.(*http.Transport).Clone(),
		Timeout:       cmp.Or(options.Timeout, DefaultTimeout),
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	server := remote.Server{Transport: transport{client, options.URL, options.Token}, IdleProbe: idleProbe}
	return remote.Open(server, options.Options)
}

type transport struct {
	client *http.Client
	url    string
	token  func() (string, error)
}

// Run posts the command as a JSON array. Go sends a POST again only when none of it was written.
func (t transport) Run(ctx context.Context, call remote.Call) ([]int64, error) {
	token, err := t.token()
	if err != nil {
		return nil, err
	}
	body, err := json.Marshal(slices.Concat(
		[]string{call.Command, call.Script, strconv.Itoa(len(call.Keys))}, call.Keys, call.Arguments))
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, t.url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	request.Header.Set("Content-Type", "application/json")
	response, err := t.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()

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
		return nil, fmt.Errorf("the REST store answered %d: %.300s", response.StatusCode, strings.ReplaceAll(reply.Error, token, "***"))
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
