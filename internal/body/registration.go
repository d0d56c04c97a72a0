package body

import (
	"cmp"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// MaxRedirectHosts bounds the buckets of one registration.
const MaxRedirectHosts = 16

var errTooManyHosts = fmt.Errorf("redirect_uris names more than %d hosts", MaxRedirectHosts)

// unreadableHost is the bucket of URIs that we cannot read and a server might.
const unreadableHost = "?"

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
	_ = eachMember(d, func(key string) error {
		switch key {
		case "softwareid":
			return eachString(d, func(text string) { id = text })
		case "clientname":
			return eachString(d, func(text string) { name = text })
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
	return Registration{strings.ToLower(cmp.Or(strings.TrimSpace(id), strings.TrimSpace(name))), hosts}, nil
}

// publicHost is empty for loopback, which every native application shares.
func publicHost(uri string) string {
	u, err := url.Parse(strings.TrimSpace(uri))
	if err != nil || u.Host == "" && (u.Scheme == "https" || u.Scheme == "http") {
		return unreadableHost
	}
	host := strings.TrimSuffix(strings.ToLower(u.Hostname()), ".")
	if address, _ := netip.ParseAddr(host); address.IsLoopback() || host == "localhost" || strings.HasSuffix(host, ".localhost") {
		return ""
	}
	return host
}
