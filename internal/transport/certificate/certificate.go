// Package certificate provides TLS settings for the listeners whose clients verify a server by its
// host name, as browsers and STOMP libraries do. Agents verify the pin in their token instead.
// Such a listener may also ask its clients for their certificates.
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
	// reloadInterval is how often the operator's certificate files are read again.
	reloadInterval = time.Minute
	// lifetime is the validity of a certificate from the cluster's certificate authority. Browsers reject much longer ones.
	lifetime = 365 * 24 * time.Hour
)

// Settings holds the "certificate" section of the configuration.
type Settings struct {
	File    string   `mapstructure:"file" help:"Your own certificate chain, in PEM; a renewal is noticed within a minute. If empty, the cluster's certificate authority issues one."`
	KeyFile string   `mapstructure:"key-file" help:"The private key of that certificate, in PEM."`
	Names   []string `mapstructure:"names" help:"Host names and IP addresses to put in a certificate from the cluster's certificate authority, in addition to advertise, host and localhost."`

	ClientCA      string   `mapstructure:"client-ca" help:"The authorities, in PEM, whose client certificates let MQTT, STOMP and Java clients in. The common name is the terminal's name. If empty, no client is asked for a certificate."`
	ClientSend    []string `mapstructure:"client-send" help:"What a client certificate may send to, unless its name has grants of its own; {name} stands for that name. If empty, only names with their own grants are let in."`
	ClientReceive []string `mapstructure:"client-receive" help:"Likewise, the queues and topics that it may read."`
}

var hostName = regexp.MustCompile(`^(\*\.)?[\w-]+(\.[\w-]+)*$`)

// Validate returns an error that names the first wrong setting and its remedy. It reads the certificate's files.
func (s Settings) Validate() error {
	for _, name := range s.Names {
		if net.ParseIP(name) == nil && !hostName.MatchString(name) {
			return fmt.Errorf("certificate.names: %q is no host name or IP address; write it in ASCII, without a scheme or port", name)
		}
	}
	if err := s.validateClients(); err != nil {
		return err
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

// TLS returns a server's TLS settings. They use the operator's certificate if s names one. Otherwise
// the key's certificate authority issues one for the given hosts, s.Names and localhost. In both
// cases the certificate is refreshed while the server runs.
func TLS(s Settings, key *token.Key, log *slog.Logger, hosts ...string) (*tls.Config, error) {
	r := &renewer{log: log, obtain: s.read, every: reloadInterval}
	if s.File == "" {
		hosts = slices.Concat(hosts, s.Names, []string{"localhost", "127.0.0.1", "::1"})
		hosts = slices.DeleteFunc(hosts, func(host string) bool { return host == "" || net.ParseIP(host).IsUnspecified() })
		slices.Sort(hosts)
		hosts = slices.Compact(hosts)
		r.every = lifetime / 2
		r.obtain = func() (tls.Certificate, error) {
			// The certificate is backdated by a day, because a client's clock may be behind.
			return key.Certify(hosts, time.Now().Add(-24*time.Hour), time.Now().Add(lifetime))
		}
	}
	// Session tickets are off because of stomp.py. It reads on one thread and writes on another,
	// and can lose its CONNECT frame if a ticket arrives at the same moment.
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: r.get, SessionTicketsDisabled: true}, r.renew()
}

// A renewer caches a certificate, and obtains a new one at the first handshake after the renewal is due.
// If that fails, it serves the old one until the next renewal is due.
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
