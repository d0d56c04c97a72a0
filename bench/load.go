package main

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"net"
	"strconv"
	"strings"
	"time"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"google.golang.org/protobuf/proto"
)

// tally is what one connection saw.
type tally struct {
	passed, refused, failed int
	latencies               []time.Duration
}

// frame is a caller's request as a gRPC message. In shape, ";" parts descriptors, "," entries, and "#" is the caller.
func frame(shape string, caller int) []byte {
	request := &ratelimitv3.RateLimitRequest{Domain: domain, HitsAddend: 1}
	for text := range strings.SplitSeq(strings.ReplaceAll(shape, "#", strconv.Itoa(caller)), ";") {
		descriptor := &commonv3.RateLimitDescriptor{}
		for entry := range strings.SplitSeq(text, ",") {
			key, value, _ := strings.Cut(entry, "=")
			descriptor.Entries = append(descriptor.Entries, &commonv3.RateLimitDescriptor_Entry{Key: key, Value: value})
		}
		request.Descriptors = append(request.Descriptors, descriptor)
	}
	message, _ := proto.Marshal(request) // The text is ASCII.
	return append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
}

// randomFrames gives a random caller's request each time, until the deadline.
func randomFrames(frames [][]byte, until time.Time) func() []byte {
	return func() []byte {
		if time.Now().After(until) {
			return nil
		}
		return frames[rand.IntN(len(frames))]
	}
}

// driver calls a ratelimit.v3 server over raw HTTP/2, about as cheaply as Envoy does.
// Its writes are buffered, and Flush has any error.
type driver struct {
	tally
	framer  *http2.Framer
	block   bytes.Buffer
	encoder *hpack.Encoder
	// next gives nil when there is nothing more to send.
	next     func() []byte
	open     map[uint32]call
	streamID uint32
	received int
}

type call struct {
	started time.Time
	code    ratelimitv3.RateLimitResponse_Code
}

var requestHeaders = []hpack.HeaderField{
	{Name: ":method", Value: "POST"}, {Name: ":scheme", Value: "http"}, {Name: ":authority", Value: "rls"},
	{Name: ":path", Value: "/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit"},
	{Name: "te", Value: "trailers"}, {Name: "content-type", Value: "application/grpc"}, {Name: "grpc-timeout", Value: "10000m"},
}

// drive keeps so many calls open on one connection.
func drive(address string, inFlight int, next func() []byte) (tally, error) {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return tally{}, err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(100 * time.Second)); err != nil {
		return tally{}, err
	}
	input, output := bufio.NewReaderSize(conn, 1<<16), bufio.NewWriterSize(conn, 1<<16)
	d := &driver{framer: http2.NewFramer(output, input), next: next, open: map[uint32]call{}, streamID: 1}
	d.encoder = hpack.NewEncoder(&d.block)
	d.framer.SetReuseFrames()
	_, _ = output.WriteString(http2.ClientPreface)
	_ = d.framer.WriteSettings()
	_ = d.framer.WriteWindowUpdate(0, 1<<30)
	for range inFlight {
		d.send()
	}
	for len(d.open) > 0 {
		if input.Buffered() == 0 {
			if err := output.Flush(); err != nil {
				return tally{}, err
			}
		}
		frame, err := d.framer.ReadFrame()
		if err != nil {
			return tally{}, err
		}
		d.handle(frame)
	}
	return d.tally, nil
}

func (d *driver) send() {
	message := d.next()
	if message == nil {
		return
	}
	d.block.Reset()
	for _, field := range requestHeaders {
		_ = d.encoder.WriteField(field)
	}
	_ = d.framer.WriteHeaders(http2.HeadersFrameParam{StreamID: d.streamID, BlockFragment: d.block.Bytes(), EndHeaders: true})
	_ = d.framer.WriteData(d.streamID, true, message)
	d.open[d.streamID] = call{started: time.Now()}
	d.streamID += 2
}

func (d *driver) handle(frame http2.Frame) {
	switch f := frame.(type) {
	case *http2.DataFrame:
		// overall_code is field 1, so it leads the message.
		if data := f.Data(); len(data) > 6 && data[5] == 0x08 {
			d.open[f.StreamID] = call{d.open[f.StreamID].started, ratelimitv3.RateLimitResponse_Code(data[6])}
		}
		if d.received += len(f.Data()); d.received > 1<<28 {
			_ = d.framer.WriteWindowUpdate(0, uint32(d.received))
			d.received = 0
		}
	case *http2.HeadersFrame:
		if f.StreamEnded() {
			d.finish(f.StreamID)
		}
	case *http2.RSTStreamFrame:
		d.finish(f.StreamID)
	case *http2.SettingsFrame:
		if !f.IsAck() {
			_ = d.framer.WriteSettingsAck()
		}
	case *http2.PingFrame:
		if !f.IsAck() {
			_ = d.framer.WritePing(true, f.Data)
		}
	}
}

func (d *driver) finish(streamID uint32) {
	c, found := d.open[streamID]
	if !found {
		return
	}
	delete(d.open, streamID)
	d.latencies = append(d.latencies, time.Since(c.started))
	switch c.code {
	case ratelimitv3.RateLimitResponse_OK:
		d.passed++
	case ratelimitv3.RateLimitResponse_OVER_LIMIT:
		d.refused++
	default:
		d.failed++
	}
	d.send()
}
