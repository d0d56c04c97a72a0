package rls

import (
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"

	"envoy-rls/descriptors"
)

// limitCall is a decoded RateLimitRequest. One that cannot be read is no error to gRPC, but a call to refuse.
type limitCall struct {
	request descriptors.Request
	err     error
	// room spares the usual call an allocation.
	room [1]descriptors.Descriptor
}

func (c *limitCall) decode(message []byte) {
	c.request.Descriptors = c.room[:0]
	c.err = decodeRequest(message, &c.request)
}

// rawMessage is a message as it is on the wire.
type rawMessage []byte

// codec handles this package's messages, and leaves the others, such as health checks, to the usual one.
type codec struct {
	encoding.CodecV2
}

func newCodec() codec { return codec{encoding.GetCodecV2(proto.Name)} }

func (c codec) Marshal(message any) (mem.BufferSlice, error) {
	if raw, ok := message.(rawMessage); ok {
		return mem.BufferSlice{mem.SliceBuffer(raw)}, nil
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
