package rls

import (
	"sync"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"

	"envoy-rls/descriptors"
)

// limitCall is a decoded RateLimitRequest. One that cannot be read is no error to gRPC, but a call to refuse.
type limitCall struct {
	request descriptors.Request
	err     error
	// entries backs those of all descriptors.
	entries descriptors.Entries
}

// Nothing keeps a call's slices once it is answered.
var limitCalls = sync.Pool{New: func() any { return new(limitCall) }}

func (c *limitCall) decode(message []byte) {
	c.request = descriptors.Request{Descriptors: c.request.Descriptors[:0]}
	d := requestDecoder{message: message, entries: c.entries[:0]}
	c.err = d.decode(&c.request)
	c.entries = d.entries
}

// rawMessage is a call as it is on the wire.
type rawMessage []byte

// reply is an encoded message, already in the form that gRPC takes.
type reply struct {
	message mem.SliceBuffer
	buffers [1]mem.Buffer
}

func rawReply(message []byte) *reply {
	r := &reply{message: message}
	r.buffers[0] = &r.message
	return r
}

// codec handles this package's messages, and leaves the others, such as health checks, to the usual one.
type codec struct {
	encoding.CodecV2
}

func newCodec() codec { return codec{encoding.GetCodecV2(proto.Name)} }

func (c codec) Marshal(message any) (mem.BufferSlice, error) {
	if r, ok := message.(*reply); ok {
		return r.buffers[:], nil
	}
	return c.CodecV2.Marshal(message)
}

func (c codec) Unmarshal(data mem.BufferSlice, into any) error {
	switch message := into.(type) {
	case *limitCall:
		whole := data.MaterializeToBuffer(mem.DefaultBufferPool())
		defer whole.Free()
		message.decode(whole.ReadOnlyData())
	case *rawMessage:
		*message = data.Materialize()
	default:
		return c.CodecV2.Unmarshal(data, into)
	}
	return nil
}
