// Package body reads what limits need from a request's body.
//
// It scans tokens and builds no tree, so its memory does not follow the body's shape. Servers are lenient in
// many ways, so it reads generously, and reports what it cannot read.
package body

import (
	"bytes"
	"errors"
	"net/http"
	"regexp"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"
)

// Request is a body with the headers that say how to read it. Repeated headers are joined by commas.
type Request struct {
	Method, ContentType, ContentEncoding, Upgrade string
	// TooLarge means that the body is over its limit, and Content perhaps only its start.
	TooLarge bool
	Content  []byte
	// Headers has the others that came with the body, by their names in lower case.
	Headers map[string]string
}

// The errors are for the client to read.
var (
	ErrTooLarge   = errors.New("the body is too large")
	errCompressed = errors.New("the body must not be compressed")
	errCharset    = errors.New("the body must be in UTF-8")
	errUpgrade    = errors.New("a POST must not ask for an upgrade")
	errNotJSON    = errors.New("the body is not JSON")
)

var (
	charsets = regexp.MustCompile(`(?i)charset\s*=\s*"?([^";,\s]*)`)
	// In these, JSON's own characters are the bytes that they are in UTF-8. In UTF-7, say, they need not be.
	likeUTF8 = regexp.MustCompile(`(?i)^(utf-?8|(us-)?ascii|iso-8859-1|latin-?1|windows-1252)$`)
)

// open fails where a server could read the body as other than its bytes say.
func (r *Request) open() (*jsontext.Decoder, error) {
	switch {
	case r.TooLarge:
		return nil, ErrTooLarge
	case r.Upgrade != "" && strings.EqualFold(r.Method, http.MethodPost):
		// Envoy does not wait for the body of such a request.
		return nil, errUpgrade
	case len(r.Content) > 0 && r.ContentEncoding != "" && !strings.EqualFold(r.ContentEncoding, "identity"):
		return nil, errCompressed
	}
	for _, match := range charsets.FindAllStringSubmatch(r.ContentType, -1) {
		if len(r.Content) > 0 && !likeUTF8.MatchString(match[1]) {
			return nil, errCharset
		}
	}
	content := bytes.TrimPrefix(r.Content, []byte("\ufeff"))
	return jsontext.NewDecoder(bytes.NewBuffer(content), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)), nil
}

// eachMember calls read with each key of the object that comes next, and read must consume the value.
// Any other value is skipped.
func eachMember(d *jsontext.Decoder, read func(key string) error) error {
	if d.PeekKind() != '{' {
		return d.SkipValue()
	}
	_, err := d.ReadToken()
	for err == nil {
		var key jsontext.Token
		if key, err = d.ReadToken(); err != nil || key.Kind() == '}' {
			break
		}
		err = read(foldKey(key.String()))
	}
	return err
}

// foldKey joins the spellings that some decoder takes for one key: any letter case, with or without _ and -.
func foldKey(key string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '-' {
			return -1
		}
		return unicode.ToLower(unicode.ToUpper(r))
	}, beforeNUL(key))
}

// beforeNUL is what a server written in C sees of a string.
func beforeNUL(text string) string {
	text, _, _ = strings.Cut(text, "\x00")
	return text
}

// eachString calls read with the string that comes next, or with each string in a list. Other values are skipped.
func eachString(d *jsontext.Decoder, read func(text string)) error {
	for depth := d.StackDepth(); ; {
		var token jsontext.Token
		var err error
		if d.PeekKind() == '{' {
			err = d.SkipValue()
		} else if token, err = d.ReadToken(); token.Kind() == '"' {
			read(beforeNUL(token.String()))
		}
		if err != nil || d.StackDepth() == depth {
			return err
		}
	}
}
