package extproc

import (
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"envoy-rls/envoy/chain"
	"envoy-rls/rls/wire"
)

// part is what a message is about. Each has the number of its field in envoy.service.ext_proc.v3.ProcessingRequest.
type part wire.Number

const (
	requestHeaders   part = 2
	responseHeaders  part = 3
	requestBody      part = 4
	responseBody     part = 5
	requestTrailers  part = 6
	responseTrailers part = 7
)

// The other fields that are read, each after the message that it is in.
const (
	requestMetadata   wire.Number = 8
	requestAttributes wire.Number = 9

	metadataByFilter wire.Number = 1
	// headersMap is that of trailers too.
	headersMap   wire.Number = 1
	headersIsEnd wire.Number = 3
	mapHeaders   wire.Number = 1
	bodyContent  wire.Number = 1
	bodyIsEnd    wire.Number = 2
)

// attributesKey is what Envoy files the attributes under, whatever the filter's name.
const attributesKey = "envoy.filters.http.ext_proc"

// message is a ProcessingRequest. Its slices are parts of the bytes that were received, and its methods return copies.
type message struct {
	part    part
	headers headers
	body    []byte
	// isEnd means that nothing more of the request, or of the response, follows.
	isEnd bool

	rawMetadata, rawAttributes []byte
}

func decodeMessage(raw wire.Message) (message, error) {
	var reader wire.Reader
	var m message
	for field := range reader.Fields(raw) {
		switch field.Tag {
		case tagOf(requestHeaders), tagOf(responseHeaders), tagOf(requestTrailers), tagOf(responseTrailers):
			m.part = part(field.Tag.Number())
			m.readHeaders(&reader, field.Bytes)
		case tagOf(requestBody), tagOf(responseBody):
			m.part = part(field.Tag.Number())
			m.readBody(&reader, field.Bytes)
		case wire.Bytes(requestMetadata):
			m.rawMetadata = field.Bytes
		}
	}
	m.rawAttributes = reader.Lookup(raw, requestAttributes, attributesKey)
	return m, reader.Err
}

func tagOf(p part) wire.Tag { return wire.Bytes(wire.Number(p)) }

func (m *message) readHeaders(reader *wire.Reader, raw []byte) {
	for field := range reader.Fields(raw) {
		switch field.Tag {
		case wire.Bytes(headersMap):
			m.headers = readHeaderMap(reader, field.Bytes)
		case wire.Varint(headersIsEnd):
			m.isEnd = field.Varint != 0
		}
	}
}

func (m *message) readBody(reader *wire.Reader, raw []byte) {
	for field := range reader.Fields(raw) {
		switch field.Tag {
		case wire.Bytes(bodyContent):
			m.body = field.Bytes
		case wire.Varint(bodyIsEnd):
			m.isEnd = field.Varint != 0
		}
	}
}

// attribute is empty for one that the request lacks.
func (m *message) attribute(name chain.Attribute) string {
	return textOf(valueIn(m.rawAttributes, string(name)))
}

// metadata is one value of the dynamic metadata, or nil.
func (m *message) metadata(namespace, key string) *structpb.Value {
	return valueIn(m.namespace(namespace), key)
}

// namespace is a google.protobuf.Struct, or nil.
func (m *message) namespace(name string) []byte {
	var reader wire.Reader
	return reader.Lookup(m.rawMetadata, metadataByFilter, name)
}

// valueIn decodes only that member of a Struct, so invalid UTF-8 in another does no harm.
func valueIn(rawStruct []byte, key string) *structpb.Value {
	var reader wire.Reader
	raw := reader.Lookup(rawStruct, wire.StructFields, key)
	if raw == nil {
		return nil
	}
	var value structpb.Value
	if proto.Unmarshal(raw, &value) != nil {
		return nil
	}
	return &value
}

// textOf is empty for anything but a string or a number.
func textOf(value *structpb.Value) string {
	const fewestDigits, bits = -1, 64
	if number, isNumber := value.GetKind().(*structpb.Value_NumberValue); isNumber {
		return strconv.FormatFloat(number.NumberValue, 'f', fewestDigits, bits)
	}
	return value.GetStringValue()
}

// headers have their names in lower case, as Envoy sends them.
type headers []header

type header struct {
	name, value []byte
}

func readHeaderMap(reader *wire.Reader, raw []byte) headers {
	var all headers
	for item := range reader.Fields(raw) {
		if item.Tag != wire.Bytes(mapHeaders) {
			continue
		}
		var h header
		for field := range reader.Fields(item.Bytes) {
			switch field.Tag {
			case wire.Bytes(wire.HeaderKey):
				h.name = field.Bytes
			case wire.Bytes(wire.HeaderValue), wire.Bytes(wire.HeaderRawValue):
				h.value = field.Bytes
			}
		}
		all = append(all, h)
	}
	return all
}

func (all headers) values(name string) []string {
	var values []string
	for _, h := range all {
		if string(h.name) == name {
			values = append(values, string(h.value))
		}
	}
	return values
}

// first is empty for a header that is absent.
func (all headers) first(name string) string {
	for _, h := range all {
		if string(h.name) == name {
			return string(h.value)
		}
	}
	return ""
}

// joined has all values of a repeated header, with commas between them.
func (all headers) joined(name string) string { return strings.Join(all.values(name), ",") }

func (all headers) waitsFor100() bool {
	return strings.EqualFold(all.joined("expect"), chain.ExpectContinue)
}

// unknownLength is that of a body whose headers declare none.
const unknownLength = -1

func (all headers) contentLength() int {
	length, err := strconv.Atoi(all.first("content-length"))
	if err != nil || length < 0 {
		return unknownLength
	}
	return length
}
