package body

import (
	"fmt"
	"testing"

	"envoy-rls/test/testbed"
)

func TestBodiesThatAServerCouldReadOtherwise(t *testing.T) {
	cases := []struct {
		request Request
		want    error
	}{
		{request: Request{ContentType: `text/plain; charset="UTF-8"`, ContentEncoding: "Identity"}},
		{request: Request{Method: "GET", Upgrade: "websocket"}},
		{request: Request{Method: "post", Upgrade: "websocket"}, want: errUpgrade},
		{request: Request{ContentEncoding: "identity,gzip"}, want: errCompressed},
		{request: Request{ContentType: "application/json;charset=utf-8; CHARSET = utf-7"}, want: errCharset},
		{request: Request{TooLarge: true}, want: ErrTooLarge},
	}
	for _, c := range cases {
		c.request.Content = []byte(toolCall)
		_, err := ReadRPC(&c.request, pricing)
		testbed.Equal(t, fmt.Sprint(c.request), err, c.want)
	}
}
