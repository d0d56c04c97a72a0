// Package tlsfiles reads TLS settings from PEM files for each new connection, so that rotation needs no restart.
package tlsfiles

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
)

// Files names one side's certificate and key, and the authority that it trusts. Each may be empty.
type Files struct {
	Cert, Key, CA string
}

// Client verifies the server against CA, or else the system's authorities.
func (f Files) Client() (*tls.Config, error) {
	config, authorities, err := f.read()
	if err != nil {
		return nil, err
	}
	config.RootCAs = authorities
	return config, nil
}

// Server requires clients to show a certificate from CA, if that is set. It fails now if the files are bad now.
func (f Files) Server() (*tls.Config, error) {
	current := func(*tls.ClientHelloInfo) (*tls.Config, error) {
		config, authorities, err := f.read()
		if err == nil && authorities != nil {
			config.ClientCAs, config.ClientAuth = authorities, tls.RequireAndVerifyClientCert
		}
		return config, err
	}
	if f.Cert == "" {
		return nil, errors.New("a TLS server needs a certificate and its key")
	}
	_, err := current(nil)
	return &tls.Config{MinVersion: tls.VersionTLS12, GetConfigForClient: current}, err
}

func (f Files) read() (*tls.Config, *x509.CertPool, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if (f.Cert == "") != (f.Key == "") {
		return nil, nil, errors.New("a TLS certificate and its key must be given together")
	}
	if f.Cert != "" {
		certificate, err := tls.LoadX509KeyPair(f.Cert, f.Key)
		if err != nil {
			return nil, nil, fmt.Errorf("reading the certificate %s: %w", f.Cert, err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	if f.CA == "" {
		return config, nil, nil
	}
	text, err := os.ReadFile(f.CA)
	if err != nil {
		return nil, nil, err
	}
	authorities := x509.NewCertPool()
	if !authorities.AppendCertsFromPEM(text) {
		return nil, nil, fmt.Errorf("%s holds no PEM certificate", f.CA)
	}
	return config, authorities, nil
}
