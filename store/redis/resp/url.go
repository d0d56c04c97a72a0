package resp

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
)

// target is what a Redis URL says.
type target struct {
	addresses          []string
	username, password string
	database           int
	masterName         string
	tls                bool
}

const urlForm = "write redis://[user:password@]host[:port][/database], or rediss:// for TLS"

// parseURL never quotes the URL in an error, since it may hold a password.
func parseURL(text string, mode Mode) (target, error) {
	u, err := url.Parse(text)
	if err != nil {
		return target{}, errors.New("the Redis URL is malformed: " + urlForm + ", and percent-encode the password")
	}
	if u.Scheme != "redis" && u.Scheme != "rediss" || u.Hostname() == "" || u.Fragment != "" {
		return target{}, errors.New("the Redis URL needs a scheme and a host: " + urlForm)
	}
	t := target{username: u.User.Username(), tls: u.Scheme == "rediss"}
	t.password, _ = u.User.Password()
	port := "6379"
	if mode == Sentinel {
		port = "26379"
	}
	t.addresses = []string{net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port))}
	if t.database, err = strconv.Atoi(cmp.Or(strings.Trim(u.Path, "/"), "0")); err != nil || t.database < 0 {
		return target{}, errors.New("the Redis URL's path must be a database number: " + urlForm)
	}

	query := u.Query()
	if mode != Single {
		t.addresses = append(t.addresses, query["addr"]...)
		query.Del("addr")
	}
	if mode == Sentinel {
		t.masterName = query.Get("master_name")
		query.Del("master_name")
	}
	switch {
	case len(query) > 0:
		return target{}, fmt.Errorf("the Redis URL has a parameter that mode %s does not take: "+
			"addr is for sentinel and cluster, and master_name for sentinel", mode)
	case mode == Sentinel && t.masterName == "":
		return target{}, errors.New("the Redis URL must name the primary: add ?master_name=NAME")
	case mode == Cluster && t.database != 0:
		return target{}, errors.New("a Redis Cluster has only database 0: remove the URL's path")
	}
	for _, address := range t.addresses {
		_, port, _ := net.SplitHostPort(address)
		if _, err := strconv.ParseUint(port, 10, 16); err != nil {
			return target{}, errors.New("each address in the Redis URL must be host:port, with a port up to 65535")
		}
	}
	return t, nil
}
