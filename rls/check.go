package rls

import (
	"net/http"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/encoding/protowire"

	"envoy-rls/descriptors"
	"envoy-rls/internal/body"
	"envoy-rls/internal/limiter"
)

// checkRequest is what the body stage needs of envoy.service.auth.v3.CheckRequest.
type checkRequest struct {
	ticket string
	body   body.Request
}

// decodeCheck leaves the body's content in message.
func decodeCheck(message []byte) (checkRequest, error) {
	var r reader
	var check checkRequest
	attributes := r.at(message, 1)
	namespace := r.lookup(r.at(attributes, 11), 1, descriptors.TicketNamespace)
	check.ticket = string(r.at(r.lookup(namespace, 1, descriptors.KeyTicket), 3))

	for f := range r.fields(r.at(attributes, 4, 2)) {
		switch f.tag {
		case bytesTag(2):
			check.body.Method = string(f.bytes)
		case bytesTag(3):
			check.addHeader(r.at(f.bytes, 1), r.at(f.bytes, 2))
		case bytesTag(13):
			for h := range r.fields(f.bytes) {
				check.addHeader(r.at(h.bytes, 1), r.at(h.bytes, 3))
			}
		case bytesTag(11), bytesTag(12):
			check.body.Content = f.bytes
		}
	}
	return check, r.err
}

func (c *checkRequest) addHeader(name, value []byte) {
	join := func(into *string) {
		if *into != "" {
			*into += ","
		}
		*into += string(value)
	}
	lower := strings.ToLower(string(name))
	switch lower {
	case "content-type":
		join(&c.body.ContentType)
	case "content-encoding":
		join(&c.body.ContentEncoding)
	case "upgrade":
		join(&c.body.Upgrade)
	case "x-envoy-auth-partial-body":
		c.body.TooLarge = c.body.TooLarge || string(value) == "true"
	default:
		c.keepFirst(lower, value)
	}
}

// keepFirst takes of a repeated header what the limit filter takes.
func (c *checkRequest) keepFirst(name string, value []byte) {
	if c.body.Headers == nil {
		c.body.Headers = map[string]string{}
	}
	if _, repeated := c.body.Headers[name]; !repeated {
		c.body.Headers[name] = string(value)
	}
}

// encodeCheckReply writes envoy.service.auth.v3.CheckResponse. The service answers a request itself by denying it.
func encodeCheckReply(d *limiter.Decision) []byte {
	headers, content := answer(d, nil)
	var w writer
	if d.Body != nil {
		facts := w.open(4)
		w.member(true, descriptors.KeyBodyFacts, marshal(d.Body))
		w.close(facts)
	}
	if d.Reason.Passes() && !d.Plan.Usage {
		w.close(w.open(1))
		ok := w.open(3)
		w.headerOptions(6, headers)
		w.close(ok)
		return w
	}
	httpStatus := d.HTTPStatus()
	if d.Plan.Usage {
		httpStatus, content = http.StatusOK, usageBody(d)
		headers = append(headers, header{name: "Content-Type", text: contentJSON}, header{name: "Cache-Control", text: "no-store"})
	}
	w.denial(httpStatus, headers, content)
	return w
}

func (w *writer) denial(httpStatus int, headers []header, content string) {
	status := w.open(1)
	w.varint(1, uint64(codes.PermissionDenied))
	w.close(status)
	denied := w.open(2)
	code := w.open(1)
	w.varint(1, uint64(httpStatus))
	w.close(code)
	w.headerOptions(2, headers)
	w.text(3, content)
	w.close(denied)
}

func (w *writer) headerOptions(number protowire.Number, headers []header) {
	const overwriteOrAdd = 2
	for _, h := range headers {
		option := w.open(number)
		w.header(1, h)
		w.varint(3, overwriteOrAdd)
		w.close(option)
	}
}
