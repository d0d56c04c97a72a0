package body

import (
	"encoding/json"
	"errors"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"envoy-rls/descriptors"
)

const (
	// maxIDBytes is far above any client's ids. A longer one is not echoed.
	maxIDBytes = 1024
	// Past these, tool calls are reported under no name, or a shortened one.
	maxToolNames, maxToolNameBytes = 64, 128
)

// Pricing says which messages cost what.
type Pricing struct {
	Methods []string
	// Tools is by name in lower case. Other tools cost 1.
	Tools map[string]int64
}

// Price is the cost of one call of a tool.
func (t Pricing) Price(tool string) int64 {
	if cost, priced := t.Tools[strings.ToLower(tool)]; priced {
		return cost
	}
	return 1
}

// RPC is what a JSON-RPC body holds.
type RPC struct {
	// Costs is by the pricing's methods.
	Costs map[string]int64
	// Batch is true for anything but one message by itself.
	Batch bool
	// ID is the valid JSON of a lone message's id, or nil.
	ID json.RawMessage
	// ToolCalls counts the tools/call messages by tool, if the pricing has that method.
	ToolCalls map[string]int64
}

// ReadRPC counts every message that a lenient server could run. A message that repeats its keys costs
// the most that any choice among them would.
func ReadRPC(r *Request, pricing Pricing) (*RPC, error) {
	d, err := r.open()
	if err != nil {
		return nil, err
	}
	s := rpcScanner{
		decoder: d, pricing: pricing, named: make([]bool, len(pricing.Methods)),
		rpc: &RPC{Costs: map[string]int64{}, ToolCalls: map[string]int64{}},
	}
	for _, method := range pricing.Methods {
		s.rpc.Costs[method] = 0
	}
	for values := 0; err == nil; values++ {
		if d.PeekKind() == '{' {
			err = s.readMessage()
		} else if _, err = d.ReadToken(); errors.Is(err, io.EOF) {
			break
		} else {
			s.rpc.Batch = true
		}
		s.rpc.Batch = s.rpc.Batch || values > 0
	}
	if !errors.Is(err, io.EOF) {
		return nil, errNotJSON
	}
	if s.rpc.Batch {
		s.rpc.ID = nil
	}
	return s.rpc, nil
}

type rpcScanner struct {
	decoder *jsontext.Decoder
	pricing  Pricing
	rpc     *RPC

	// The rest is about the message in hand. named goes with pricing.Methods.
	named    []bool
	tool     string
	toolCost int64
}

const noTool = -1

func (s *rpcScanner) readMessage() error {
	clear(s.named)
	s.tool, s.toolCost = "", noTool
	if err := eachMember(s.decoder, s.readMember); err != nil {
		return err
	}
	for i, method := range s.pricing.Methods {
		switch {
		case !s.named[i]:
		case method != descriptors.MethodToolCall:
			s.rpc.Costs[method]++
		default:
			s.countToolCall()
		}
	}
	return nil
}

func (s *rpcScanner) readMember(key string) error {
	switch kind := s.decoder.PeekKind(); {
	case key == "method":
		return eachString(s.decoder, func(name string) {
			for i, method := range s.pricing.Methods {
				s.named[i] = s.named[i] || strings.EqualFold(name, method)
			}
		})
	case key == "params" && kind == '[':
		return eachString(s.decoder, s.nameTool)
	case key == "params":
		return eachMember(s.decoder, func(key string) error {
			if key == "name" {
				return eachString(s.decoder, s.nameTool)
			}
			return s.decoder.SkipValue()
		})
	case key == "id" && !s.rpc.Batch && (kind == '"' || kind == '0'):
		id, err := s.decoder.ReadValue()
		if len(id) <= maxIDBytes {
			s.rpc.ID = json.RawMessage(strings.ToValidUTF8(string(id), "\ufffd"))
		}
		return err
	default:
		return s.decoder.SkipValue()
	}
}

func (s *rpcScanner) nameTool(name string) {
	if cost := s.pricing.Price(name); cost > s.toolCost {
		s.tool, s.toolCost = name, cost
	}
}

func (s *rpcScanner) countToolCall() {
	if s.toolCost == noTool {
		s.toolCost = 1
	}
	s.rpc.Costs[descriptors.MethodToolCall] += s.toolCost
	name := strings.ToValidUTF8(s.tool[:min(len(s.tool), maxToolNameBytes)], "")
	if s.rpc.ToolCalls[name] == 0 && len(s.rpc.ToolCalls) >= maxToolNames {
		name = ""
	}
	s.rpc.ToolCalls[strings.Clone(name)]++
}
