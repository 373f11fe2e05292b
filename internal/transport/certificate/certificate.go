// Package certificate gives TLS settings for clients that check a server by its name,
// as browsers and STOMP libraries do. Agents check the pin in their token instead.
package certificate

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/internal/common/text"
)

const (
	maxFile = 1 << 20
	reread  = time.Minute
	// life is within what browsers accept.
	life = 365 * 24 * time.Hour
)

// Settings are the section "certificate".
type Settings struct {
	File    string   `mapstructure:"file" help:"Your own certificate chain, in PEM; a renewal is noticed within a minute. Empty means one from the cluster's authority."`
	KeyFile string   `mapstructure:"key-file" help:"The private key of that certificate, in PEM."`
	Names   []string `mapstructure:"names" help:"Further names and IP addresses for the certificate from the cluster's authority, beside advertise, host and localhost."`
}

var hostName = regexp.MustCompile(`^(\*\.)?[\w-]+(\.[\w-]+)*$`)

// Validate names the first wrong setting and its remedy. It reads the files.
func (s Settings) Validate() error {
	for _, name := range s.Names {
		if net.ParseIP(name) == nil && !hostName.MatchString(name) {
			return fmt.Errorf("certificate.names: %q is no host name or IP address; write it in ASCII, without a scheme or port", name)
		}
	}
	switch {
	case s.File == "" && s.KeyFile == "":
		return nil
	case s.File == "" || s.KeyFile == "":
		return errors.New("certificate: file and key-file go together; set both, or neither")
	case len(s.Names) > 0:
		return errors.New("certificate.names: your own certificate has its own names; leave this out")
	}
	_, err := s.read()
	return err
}

func (s Settings) read() (tls.Certificate, error) {
	chain, chainErr := text.ReadFile(s.File, maxFile)
	key, keyErr := text.ReadFile(s.KeyFile, maxFile)
	if err := errors.Join(chainErr, keyErr); err != nil {
		return tls.Certificate{}, fmt.Errorf("certificate: %w; name files that this user can read", err)
	}
	pair, err := tls.X509KeyPair([]byte(chain), []byte(key))
	if err != nil {
		err = fmt.Errorf("certificate: %w; give a chain and its unencrypted key, both in PEM", err)
	}
	return pair, err
}

// TLS returns a server's settings, with the operator's certificate, or else with one
// from the key's authority for the given hosts, Names and localhost. Either is renewed
// as it runs.
func TLS(s Settings, key *token.Key, log *slog.Logger, hosts ...string) (*tls.Config, error) {
	r := &renewer{log: log, obtain: s.read, every: reread}
	if s.File == "" {
		hosts = slices.Concat(hosts, s.Names, []string{"localhost", "127.0.0.1", "::1"})
		hosts = slices.DeleteFunc(hosts, func(host string) bool { return host == "" || net.ParseIP(host).IsUnspecified() })
		slices.Sort(hosts)
		hosts = slices.Compact(hosts)
		r.every, r.obtain = life/2, func() (tls.Certificate, error) {
			return key.Certify(hosts, time.Now().Add(-24*time.Hour), time.Now().Add(life)) // a client's clock may lag
		}
	}
	// No tickets: stomp.py reads on one thread and writes on another, and can lose its CONNECT if one arrives just then.
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: r.get, SessionTicketsDisabled: true}, r.renew()
}

// A renewer obtains a certificate again at the first handshake after its time.
type renewer struct {
	log    *slog.Logger
	obtain func() (tls.Certificate, error)
	every  time.Duration

	mu      sync.Mutex
	current *tls.Certificate
	due     time.Time
}

func (r *renewer) renew() error {
	r.due = time.Now().Add(r.every)
	next, err := r.obtain()
	if err == nil {
		r.current = &next
	}
	return err
}

func (r *renewer) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Now().After(r.due) {
		if err := r.renew(); err != nil {
			r.log.Warn("keeping the certificate from before", "cause", err)
		}
	}
	return r.current, nil
}
