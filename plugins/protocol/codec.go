package protocol

import (
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
)

// Codec returns a gRPC codec that writes ordinary protobuf, without reflection.
// The fields of a message that it has read share one buffer.
func Codec() encoding.CodecV2 { return codec{encoding.GetCodecV2(proto.Name)} }

// codec leaves go-plugin's own messages to the standard codec.
type codec struct{ encoding.CodecV2 }

type generated interface {
	SizeVT() int
	MarshalToSizedBufferVT([]byte) (int, error)
	UnmarshalVTUnsafe([]byte) error
}

func (c codec) Marshal(value any) (mem.BufferSlice, error) {
	message, ok := value.(generated)
	if !ok {
		return c.CodecV2.Marshal(value)
	}
	size := message.SizeVT()
	var pool mem.BufferPool = mem.NopBufferPool{}
	if !mem.IsBelowBufferPoolingThreshold(size) {
		pool = mem.DefaultBufferPool()
	}
	buffer := pool.Get(size)
	if _, err := message.MarshalToSizedBufferVT(*buffer); err != nil {
		return nil, err
	}
	return mem.BufferSlice{mem.NewBuffer(buffer, pool)}, nil
}

func (c codec) Unmarshal(data mem.BufferSlice, value any) error {
	if message, ok := value.(generated); ok {
		return message.UnmarshalVTUnsafe(data.Materialize())
	}
	return c.CodecV2.Unmarshal(data, value)
}
