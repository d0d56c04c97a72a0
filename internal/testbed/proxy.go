package testbed

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Proxy is a TCP proxy that a test can make misbehave.
type Proxy struct {
	Address string

	target    atomic.Pointer[string]
	delay     atomic.Int64
	dropReply atomic.Bool
}

// StartProxy forwards to target until the test ends. It accepts connections even while the target is down.
func StartProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	p := &Proxy{Address: listener.Addr().String()}
	p.Retarget(target)
	var connections sync.WaitGroup
	connections.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			connections.Go(func() { p.forward(t, client) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		connections.Wait()
	})
	return p
}

// Retarget sends new connections elsewhere, and leaves the open ones be.
func (p *Proxy) Retarget(target string) { p.target.Store(&target) }

// DelayReplies holds back everything that the target sends.
func (p *Proxy) DelayReplies(delay time.Duration) { p.delay.Store(int64(delay)) }

// DropNextReply closes the connection in place of the next reply.
func (p *Proxy) DropNextReply() { p.dropReply.Store(true) }

func (p *Proxy) forward(t testing.TB, client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", *p.target.Load())
	if err != nil {
		return
	}
	defer server.Close()
	ended := make(chan struct{}, 2)
	go func() {
		_, _ = io.Copy(server, client)
		ended <- struct{}{}
	}()
	go func() {
		_, _ = io.Copy(replyWriter{p, client}, server)
		ended <- struct{}{}
	}()
	select {
	case <-ended:
	case <-t.Context().Done():
	}
}

type replyWriter struct {
	proxy  *Proxy
	client net.Conn
}

func (w replyWriter) Write(reply []byte) (int, error) {
	if w.proxy.dropReply.Swap(false) {
		return 0, io.ErrClosedPipe
	}
	time.Sleep(time.Duration(w.proxy.delay.Load()))
	return w.client.Write(reply)
}
