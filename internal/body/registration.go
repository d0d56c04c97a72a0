package body

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// MaxRedirectHosts bounds the buckets of one registration.
const MaxRedirectHosts = 16

var errTooManyHosts = fmt.Errorf("redirect_uris names more than %d hosts", MaxRedirectHosts)

const (
	// unreadable stands for any name or host that we cannot read and a server might. All of them share one bucket.
	unreadable = "?"
	// maxNameBytes is above any real name or host.
	maxNameBytes = 256
)

// Registration is what a client registration (RFC 7591) says of the client.
type Registration struct {
	// Software is the software_id, or else the client_name, in lower case.
	Software string
	// RedirectHosts are the hosts of the redirect_uris, other than loopback.
	RedirectHosts []string
}

// ReadRegistration keeps what it can read of invalid metadata, and leaves the judging of it to the server.
func ReadRegistration(r *Request) (Registration, error) {
	if err := r.checkReadable(); err != nil {
		return Registration{}, err
	}
	s := registrationScanner{decoder: newDecoder(r.Content)}
	syntaxErr := eachMember(s.decoder, s.readMember)
	if len(s.hosts) > MaxRedirectHosts {
		return Registration{}, errTooManyHosts
	}
	software := strings.ToLower(cmp.Or(s.softwareID, s.clientName))
	hosts := s.hosts
	if syntaxErr != nil {
		// A lenient server may find more in the rest.
		software = cmp.Or(software, unreadable)
		hosts = append(hosts, unreadable)
	}
	return Registration{Software: hashIfLong(software), RedirectHosts: slices.Compact(hosts)}, nil
}

type registrationScanner struct {
	decoder *jsontext.Decoder
	// Of a repeated key, these have the last value that is not blank.
	softwareID, clientName string
	// hosts stops growing at one more than MaxRedirectHosts.
	hosts []string
}

func (s *registrationScanner) readMember(key string) error {
	switch key {
	case "softwareid":
		return s.readName(&s.softwareID)
	case "clientname":
		return s.readName(&s.clientName)
	case "redirecturis":
		return eachString(s.decoder, s.addRedirect)
	default:
		return s.decoder.SkipValue()
	}
}

func (s *registrationScanner) readName(name *string) error {
	return eachString(s.decoder, func(text string) {
		*name = cmp.Or(strings.TrimSpace(text), *name)
	})
}

func (s *registrationScanner) addRedirect(uri string) {
	if len(s.hosts) > MaxRedirectHosts {
		return
	}
	host := publicHost(uri)
	if host != "" && !slices.Contains(s.hosts, host) {
		s.hosts = append(s.hosts, host)
	}
}

// publicHost is empty for a URI without a host, such as com.app:/callback, and for loopback,
// which every native application shares.
func publicHost(uri string) string {
	parsed, err := url.Parse(strings.TrimSpace(uri))
	if err != nil {
		return unreadable
	}
	isWeb := parsed.Scheme == "https" || parsed.Scheme == "http"
	if isWeb && parsed.Host == "" {
		// A browser finds a host in https:a.example, and Go does not.
		return unreadable
	}
	host := strings.TrimSuffix(strings.ToLower(parsed.Hostname()), ".")
	if isLoopback(host) {
		return ""
	}
	return hashIfLong(host)
}

func isLoopback(host string) bool {
	if address, err := netip.ParseAddr(host); err == nil && address.IsLoopback() {
		return true
	}
	return host == "localhost" || strings.HasSuffix(host, ".localhost")
}

// hashIfLong keeps a huge name from being copied into buckets, replies and logs.
func hashIfLong(name string) string {
	if len(name) > maxNameBytes {
		return fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
	}
	return name
}
