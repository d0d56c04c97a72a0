package rls

import (
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"

	"envoy-rls/rls/wire"
)

// codec passes the messages that are read or written by hand, and leaves all others to the usual codec.
type codec struct {
	usual encoding.CodecV2
}

func newCodec() codec { return codec{usual: encoding.GetCodecV2(proto.Name)} }

func (c codec) Name() string { return c.usual.Name() }

// encoded is a message in the form that gRPC sends. Holding that form itself saves two allocations for each call.
type encoded struct {
	message mem.SliceBuffer
	buffers [1]mem.Buffer
}

func newEncoded(message wire.Message) *encoded {
	e := &encoded{message: mem.SliceBuffer(message)}
	e.buffers[0] = &e.message
	return e
}

func (c codec) Marshal(message any) (mem.BufferSlice, error) {
	if e, ok := message.(*encoded); ok {
		return e.buffers[:], nil
	}
	return c.usual.Marshal(message)
}

func (c codec) Unmarshal(data mem.BufferSlice, into any) error {
	switch into := into.(type) {
	case *request:
		whole := data.MaterializeToBuffer(mem.DefaultBufferPool())
		defer whole.Free()
		into.decode(whole.ReadOnlyData())
		return nil
	case *wire.Message:
		*into = data.Materialize()
		return nil
	default:
		return c.usual.Unmarshal(data, into)
	}
}
