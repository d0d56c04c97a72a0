package accesslog

import (
	"bytes"
	"errors"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"envoy-rls/descriptors"
)

// aliases are the names that Istio's JSON format, and other common ones, use.
var aliases = map[string]string{
	"time": FieldStartTime, "timestamp": FieldStartTime, "@timestamp": FieldStartTime, "status": FieldStatus, "jti": descriptors.EntryTokenID,
	"authority": descriptors.EntryHost, ":authority": descriptors.EntryHost, "x-envoy-origin-path": descriptors.EntryPath,
	"downstream_remote_address": descriptors.EntryRemoteAddress, "x-forwarded-for": FieldForwardedFor,
}

var (
	errFormat  = errors.New("it is neither JSON nor Envoy's default format")
	errJSON    = errors.New("its JSON is malformed")
	errTime    = errors.New("it has no start_time such as 2027-01-31T23:59:59.000Z")
	errRequest = errors.New("it has no path")
)

// parser keeps the wanted fields of each line, and notes which of them the log has a place for.
type parser struct {
	// seen has a key for each wanted field.
	seen map[string]bool

	decoder jsontext.Decoder
	input   bytes.Buffer
	packed  []byte
	scratch []byte
	started time.Time
	routed  bool
}

func (p *parser) parse(line []byte) (Record, error) {
	p.packed, p.started, p.routed = p.packed[:0], time.Time{}, false
	var err error
	if line[0] == '{' {
		err = p.parseJSON(line)
	} else {
		err = p.parseText(line)
	}
	switch {
	case err != nil:
		return Record{}, err
	case p.started.Year() < 1970 || p.started.Year() > 2200:
		return Record{}, errTime
	case !p.routed:
		return Record{}, errRequest
	}
	return Record{p.started.UnixMicro(), string(p.packed)}, nil
}

// set takes an empty value, or Envoy's "-", as a field that this request lacks.
func (p *parser) set(name string, value []byte) {
	if name == FieldStartTime {
		_ = p.started.UnmarshalText(value) // A zero time is reported.
		return
	}
	seen, wanted := p.seen[name]
	if wanted && !seen {
		p.seen[name] = true
	}
	if name == FieldBody && len(value) > 0 {
		p.noteBodyFields(value)
	}
	if name == descriptors.EntryPath {
		value, _, _ = bytes.Cut(value, []byte("?"))
	}
	if wanted && len(value) > 0 && string(value) != "-" {
		p.packed = pack(pack(p.packed, []byte(name)), value)
		p.routed = p.routed || name == descriptors.EntryPath || name == descriptors.EntryRouteClass
	}
}

func (p *parser) noteBodyFields(body []byte) {
	for field, seen := range p.seen {
		if key, inBody := strings.CutPrefix(field, BodyField("")); inBody && !seen {
			p.seen[field] = bytes.Contains(body, []byte(`"`+key+`":`))
		}
	}
}

func (p *parser) parseJSON(line []byte) error {
	p.input = *bytes.NewBuffer(line)
	p.decoder.Reset(&p.input, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if _, err := p.decoder.ReadToken(); err != nil {
		return errJSON
	}
	for {
		key, err := p.decoder.ReadToken()
		if err != nil {
			return errJSON
		} else if key.Kind() == '}' {
			return nil
		}
		name := key.String()
		value, err := p.decoder.ReadValue()
		if err != nil {
			return errJSON
		}
		switch value.Kind() {
		case 'n':
			value = nil
		case '"':
			p.scratch, _ = jsontext.AppendUnquote(p.scratch[:0], value) // Invalid UTF-8 is replaced.
			value = p.scratch
		}
		if _, wanted := p.seen[name]; !wanted && aliases[name] != "" {
			name = aliases[name]
		}
		p.set(name, value)
	}
}

// parseText reads Envoy's default format, and Istio's, which has more fields. Split at the quotes, they are:
//
//	[time] | request | status flags in out duration upstream_time | xff | | agent | | id | | host | | upstream |
//	[time] | request | status flags details details | failure | in out duration upstream_time | xff | … | upstream | cluster local local remote …
//
// An agent may hold quotes, so what follows it is counted from the end.
func (p *parser) parseText(line []byte) error {
	parts := bytes.Split(line, []byte(`"`))
	if line[0] != '[' || len(parts) < 13 {
		return errFormat
	}
	request, outcome, timing, forwardedFor := bytes.Fields(parts[1]), bytes.Fields(parts[2]), bytes.Fields(parts[2]), parts[3]
	if tail := bytes.Fields(parts[len(parts)-1]); len(tail) >= 4 {
		timing, forwardedFor = bytes.Fields(parts[4]), parts[5]
		p.set(descriptors.EntryRemoteAddress, tail[3])
	}
	if len(request) != 3 || len(outcome) < 2 || len(timing) < 4 {
		return errFormat
	}
	p.set(FieldStartTime, bytes.Trim(parts[0], "[] "))
	p.set(descriptors.EntryMethod, request[0])
	p.set(descriptors.EntryPath, request[1])
	p.set(descriptors.EntryHost, parts[len(parts)-4])
	p.set(FieldStatus, outcome[0])
	p.set(FieldDuration, timing[len(timing)-2])
	if string(forwardedFor) != "-" {
		p.set(FieldForwardedFor, forwardedFor)
	}
	return nil
}
