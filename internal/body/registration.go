package body

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// MaxRedirectHosts bounds the buckets of one registration.
const MaxRedirectHosts = 16

var errTooManyHosts = fmt.Errorf("redirect_uris names more than %d hosts", MaxRedirectHosts)

// unreadable is the one bucket of what we cannot read and a server might.
const unreadable = "?"

// maxNameBytes is above any real name or host.
const maxNameBytes = 256

// Registration is what a client registration (RFC 7591) says of the client.
type Registration struct {
	Software      string
	RedirectHosts []string
}

// ReadRegistration keeps what it can read of invalid metadata, and leaves the judging of it to the server.
func ReadRegistration(r *Request) (Registration, error) {
	d, err := r.open()
	if err != nil {
		return Registration{}, err
	}
	var id, name string
	var hosts []string
	syntaxErr := eachMember(d, func(key string) error {
		switch key {
		case "softwareid":
			return eachString(d, func(text string) { id = cmp.Or(strings.TrimSpace(text), id) })
		case "clientname":
			return eachString(d, func(text string) { name = cmp.Or(strings.TrimSpace(text), name) })
		case "redirecturis":
			return eachString(d, func(uri string) {
				if host := publicHost(uri); host != "" && len(hosts) <= MaxRedirectHosts && !slices.Contains(hosts, host) {
					hosts = append(hosts, host)
				}
			})
		default:
			return d.SkipValue()
		}
	})
	if len(hosts) > MaxRedirectHosts {
		return Registration{}, errTooManyHosts
	}
	software := short(strings.ToLower(cmp.Or(id, name)))
	if syntaxErr != nil {
		software, hosts = cmp.Or(software, unreadable), append(hosts, unreadable)
	}
	return Registration{software, slices.Compact(hosts)}, nil
}

// short keeps a huge name from being copied into buckets, replies and logs.
func short(name string) string {
	if len(name) > maxNameBytes {
		return fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
	}
	return name
}

// publicHost is empty for loopback, which every native application shares.
func publicHost(uri string) string {
	u, err := url.Parse(strings.TrimSpace(uri))
	if err != nil || u.Host == "" && (u.Scheme == "https" || u.Scheme == "http") {
		return unreadable
	}
	host := strings.TrimSuffix(strings.ToLower(u.Hostname()), ".")
	if address, _ := netip.ParseAddr(host); address.IsLoopback() || host == "localhost" || strings.HasSuffix(host, ".localhost") {
		return ""
	}
	return short(host)
}
