package body

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"envoy-rls/test/testbed"
)

var pricing = Pricing{Methods: []string{"tools/call", "initialize"}, Tools: map[string]int64{"dear": 5, "free": 0}}

const call = `{"method":"tools/call"}`

var rpcCases = map[string]string{
	``: "0", "\r\n": "0", `[]`: "0 batch", `{"method":"ping","id":1}`: "0 id=1", `{"result":` + call + `}`: "0", `"tools/call"`: "0 batch",
	call: "1", "\ufeff" + call: "1", `[` + call + `]`: "1 batch", `[1,` + call + `,[` + call + `]]`: "2 batch", call + "\n" + call: "2 batch",
	`{"\u006dethod":"tools\/\u0063all"}`: "1", `{"METHOD":"tools/call"}`: "1", `{"me_thod":"Tools/Call"}`: "1", `{"method":["tools/call"]}`: "1",
	`{"method":"tools/call","method":"ping"}`: "1", `{"method":"ping","method":"tools/call","method":"tools/call"}`: "1",
	`{"method":"tools/call\u0000x"}`: "1", "{\"\xff\":\"\xff\",\"method\":\"tools/call\",\"id\":\"\xff\"}": "1 id=\"\ufffd\"",
	`{"params":{"name":"dear"},"method":"tools/call","id":"a\"b"}`:                   `5 id="a\"b"`,
	`{"method":"tools/call","params":{"name":"free"}}`:                               "0",
	`{"method":"tools/call","params":{"name":"free"},"param\u017f":{"NAME":"DEAR"}}`: "5",
	`{"method":"tools/call","params":{"name":"free","arguments":{"name":"dear"}}}`:   "0",
	`{"method":"tools/call","id":{"a":1}}`:                                           "1",
	`{"method":"tools/call","id":"` + strings.Repeat("x", 2000) + `"}`:               "1",
	`{`: "not JSON", `[` + call: "not JSON", call + `x`: "not JSON", `[` + call + `,]`: "not JSON", `{"a":NaN}`: "not JSON", "{\x00}\x00": "not JSON",
	strings.Repeat("[", 20000) + strings.Repeat("]", 20000): "not JSON",
}

func TestReadRPC(t *testing.T) {
	for text, want := range rpcCases {
		got := "not JSON"
		if rpc, err := ReadRPC(&Request{Content: []byte(text)}, pricing); err == nil {
			if got = fmt.Sprint(rpc.Costs["tools/call"]); rpc.Batch {
				got += " batch"
			}
			if rpc.ID != nil {
				got += " id=" + string(rpc.ID)
			}
		}
		testbed.Equal(t, fmt.Sprintf("%.80q", text), got, want)
	}
}

func TestBodiesThatAServerCouldReadOtherwise(t *testing.T) {
	for _, c := range []struct {
		request Request
		want    error
	}{
		{Request{ContentType: `text/plain; charset="UTF-8"`, ContentEncoding: "Identity"}, nil},
		{Request{Method: "GET", Upgrade: "websocket"}, nil},
		{Request{Method: "post", Upgrade: "websocket"}, errUpgrade},
		{Request{ContentEncoding: "identity,gzip"}, errCompressed},
		{Request{ContentType: "application/json;charset=utf-8; CHARSET = utf-7"}, errCharset},
		{Request{TooLarge: true}, ErrTooLarge},
	} {
		c.request.Content = []byte(call)
		_, err := ReadRPC(&c.request, pricing)
		testbed.Equal(t, fmt.Sprint(c.request), err, c.want)
	}
}

func TestMemoryDoesNotFollowTheShape(t *testing.T) {
	var text bytes.Buffer
	for i := 0; text.Len() < 4<<20; i++ {
		fmt.Fprintf(&text, `{"method":"tools/call","params":{"name":"%d","a":[{},{},[]]}}`, i)
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	rpc, err := ReadRPC(&Request{Content: text.Bytes()}, pricing)
	runtime.ReadMemStats(&after)
	if err != nil || len(rpc.ToolCalls) > maxToolNames+1 || after.TotalAlloc-before.TotalAlloc > 8<<20 {
		t.Errorf("%v, with %d names and %d bytes allocated", err, len(rpc.ToolCalls), after.TotalAlloc-before.TotalAlloc)
	}
}

// lenientCost is what a server on encoding/json would run, taking the first or the last of a repeated key.
func lenientCost(text []byte) (cost int64, valid bool) {
	var visit func(value json.RawMessage)
	visit = func(value json.RawMessage) {
		var batch []json.RawMessage
		_ = json.Unmarshal(value, &batch)
		for _, item := range batch {
			visit(item)
		}
		var last struct {
			Method string
			Params struct{ Name string }
		}
		_ = json.Unmarshal(value, &last)
		if price, priced := pricing.Tools[last.Params.Name]; last.Method == "tools/call" && priced {
			cost += price
		} else if last.Params.Name != "" && last.Method == "tools/call" && !strings.EqualFold(beforeNUL(last.Params.Name), "free") {
			cost++
		} else if last.Params.Name == "" && (last.Method == "tools/call" || firstMethod(value) == "tools/call") && !bytes.Contains(bytes.ToLower(value), []byte("name")) {
			cost++
		}
	}
	for decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(text, []byte("\ufeff")))); ; {
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			return cost, errors.Is(err, io.EOF)
		}
		visit(value)
	}
}

func firstMethod(object []byte) (method string) {
	decoder := json.NewDecoder(bytes.NewReader(object))
	if opening, _ := decoder.Token(); opening != json.Delim('{') {
		return ""
	}
	for decoder.More() {
		key, _ := decoder.Token()
		var value json.RawMessage
		if _ = decoder.Decode(&value); key == "method" {
			_ = json.Unmarshal(value, &method)
			break
		}
	}
	return method
}

func FuzzReadRPC(f *testing.F) {
	for text := range rpcCases {
		if len(text) < 200 {
			f.Add([]byte(text))
		}
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		rpc, err := ReadRPC(&Request{Content: text}, pricing)
		switch least, valid := lenientCost(text); {
		case err != nil && valid:
			t.Errorf("valid JSON is refused: %q", text)
		case err != nil:
		case rpc.Costs["tools/call"] < least:
			t.Errorf("%q costs %d, and a server could run %d", text, rpc.Costs["tools/call"], least)
		case rpc.ID != nil && (!json.Valid(rpc.ID) || !utf8.Valid(rpc.ID)):
			t.Errorf("the id %q cannot be echoed", rpc.ID)
		}
	})
}

var registrationCases = map[string]string{
	`{"software_id":" ID ","client_name":"name"}`: "{id []} <nil>", `{"software_id":"","Client_Name":"Name"}`: "{name []} <nil>",
	`{"redirect_uris":["https://A.example./x","https://a.example:8443","app://b.example","com.app:/cb"]}`:    "{ [a.example b.example]} <nil>",
	`{"redirect_uris":["http://localhost:1","http://[::1]/","http://127.0.0.9","http://app.localhost"]}`:     "{ []} <nil>",
	`{"redirect_uris":"https://a.example","redirect_uris":["https:b.example","https://c.example\\@x"],"a":}`: "{? [a.example ?]} <nil>",
	`{"software_id":"a","softwareid":""}`: "{a []} <nil>", `{"x":NaN,"client_name":"a"}`: "{? [?]} <nil>",
	`{"client_name":"` + strings.Repeat("a", 1000) + `"}`: "{41edece42d63e8d9bf515a9ba6932e1c20cbc9f5a5d134645adb5db1b9737ea3 []} <nil>",
	`[1]`: "{ []} <nil>", `{"client_name":7}`: "{ []} <nil>",
}

func TestReadRegistration(t *testing.T) {
	for text, want := range registrationCases {
		testbed.Equal(t, text, fmt.Sprint(ReadRegistration(&Request{Content: []byte(text)})), want)
	}
}

func FuzzReadRegistration(f *testing.F) {
	for text := range registrationCases {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		got, err := ReadRegistration(&Request{Content: text})
		var reference struct {
			URIs []string `json:"redirect_uris"`
		}
		if err != nil || json.Unmarshal(text, &reference) != nil {
			return
		}
		for _, uri := range reference.URIs {
			if host := publicHost(beforeNUL(uri)); host != "" && !slices.Contains(got.RedirectHosts, host) {
				t.Errorf("%q lacks the host %q", got, host)
			}
		}
	})
}
