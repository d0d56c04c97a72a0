package main

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"net"
	"time"

	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"google.golang.org/protobuf/proto"
)

const (
	// A gRPC message starts with a byte that says whether it is compressed, and four bytes of length.
	grpcPrefixBytes = 5
	// overallCodeTag starts a response, since overall_code is its first field. The code is the next byte.
	overallCodeTag = 0x08

	bufferBytes = 64 << 10
	// The server may send flowWindowBytes at first, and gets more whenever it has sent flowUpdateBytes.
	flowWindowBytes = 1 << 30
	flowUpdateBytes = 1 << 28
	// wholeConnection is the stream id for flow control that is of no one stream.
	wholeConnection = 0

	driveTimeout = 100 * time.Second
)

func grpcMessage(request *ratelimitv3.RateLimitRequest) []byte {
	const uncompressed = 0
	encoded, _ := proto.Marshal(request) // It fails only on text that is not UTF-8.
	message := binary.BigEndian.AppendUint32([]byte{uncompressed}, uint32(len(encoded)))
	return append(message, encoded...)
}

// driver calls a ratelimit.v3 server over raw HTTP/2, about as cheaply as Envoy does.
// Its writes are buffered, and Flush has any error.
type driver struct {
	tally
	framer *http2.Framer
	// encoder writes to headerBlock.
	encoder     *hpack.Encoder
	headerBlock bytes.Buffer
	// nextMessage gives nil when there is nothing more to send.
	nextMessage  func() []byte
	nextStreamID uint32
	// open is by the id of the stream.
	open map[uint32]call
	// receivedBytes are those since the last update of the flow window.
	receivedBytes int
}

type call struct {
	started time.Time
	code    ratelimitv3.RateLimitResponse_Code
}

var requestHeaders = []hpack.HeaderField{
	{Name: ":method", Value: "POST"},
	{Name: ":scheme", Value: "http"},
	{Name: ":authority", Value: "rls"},
	{Name: ":path", Value: "/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit"},
	{Name: "te", Value: "trailers"},
	{Name: "content-type", Value: "application/grpc"},
	{Name: "grpc-timeout", Value: "10000m"},
}

// drive keeps so many calls open on one connection, until nextMessage gives nil.
func drive(address string, open int, nextMessage func() []byte) (tally, error) {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return tally{}, err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(driveTimeout)); err != nil {
		return tally{}, err
	}
	input := bufio.NewReaderSize(conn, bufferBytes)
	output := bufio.NewWriterSize(conn, bufferBytes)
	d := &driver{
		framer:       http2.NewFramer(output, input),
		nextMessage:  nextMessage,
		nextStreamID: 1,
		open:         map[uint32]call{},
	}
	d.encoder = hpack.NewEncoder(&d.headerBlock)
	d.framer.SetReuseFrames()
	_, _ = output.WriteString(http2.ClientPreface)
	_ = d.framer.WriteSettings()
	_ = d.framer.WriteWindowUpdate(wholeConnection, flowWindowBytes)
	for range open {
		d.send()
	}
	for len(d.open) > 0 {
		// Flushing only before a read that would wait sends many calls in one write.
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
	message := d.nextMessage()
	if message == nil {
		return
	}
	d.headerBlock.Reset()
	for _, field := range requestHeaders {
		_ = d.encoder.WriteField(field)
	}
	_ = d.framer.WriteHeaders(http2.HeadersFrameParam{
		StreamID:      d.nextStreamID,
		BlockFragment: d.headerBlock.Bytes(),
		EndHeaders:    true,
	})
	const endStream = true
	_ = d.framer.WriteData(d.nextStreamID, endStream, message)
	d.open[d.nextStreamID] = call{started: time.Now()}
	d.nextStreamID += 2 // A client's streams have odd numbers.
}

func (d *driver) handle(frame http2.Frame) {
	switch f := frame.(type) {
	case *http2.DataFrame:
		d.receive(f)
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
			const ack = true
			_ = d.framer.WritePing(ack, f.Data)
		}
	}
}

func (d *driver) receive(frame *http2.DataFrame) {
	data := frame.Data()
	if len(data) > grpcPrefixBytes+1 && data[grpcPrefixBytes] == overallCodeTag {
		c := d.open[frame.StreamID]
		c.code = ratelimitv3.RateLimitResponse_Code(data[grpcPrefixBytes+1])
		d.open[frame.StreamID] = c
	}
	d.receivedBytes += len(data)
	if d.receivedBytes > flowUpdateBytes {
		_ = d.framer.WriteWindowUpdate(wholeConnection, uint32(d.receivedBytes))
		d.receivedBytes = 0
	}
}

// finish counts a call, and sends another in its place.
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
