package activemq

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
)

// A Source says how to reach an ActiveMQ broker.
type Source struct {
	Address        string      // as HOST:PORT
	TLS            *tls.Config // nil for plain TCP
	User, Password string
}

// defaultPorts has the port that ActiveMQ usually gives each of the two schemes.
var defaultPorts = map[string]string{"tcp": "61616", "ssl": "61617"}

// ParseURL returns the source that a tcp: or ssl: URL names. Its errors never quote the URL, which may hold a password.
func ParseURL(given string) (Source, error) {
	if strings.HasPrefix(given, "failover:") {
		return Source{}, errors.New("a failover: URL may name several brokers; give the tcp: or ssl: URL of one")
	}
	u, err := url.Parse(given)
	switch {
	case err != nil, defaultPorts[u.Scheme] == "", u.Hostname() == "":
		return Source{}, errors.New("the URL is not that of an OpenWire port; write tcp://HOST:PORT or ssl://HOST:PORT")
	case u.User != nil:
		return Source{}, errors.New("the URL holds a user; give --user and --password-file instead")
	case u.RawQuery != "", u.Fragment != "", u.Path != "" && u.Path != "/":
		return Source{}, errors.New("the URL has a path or options, which are for Java's client; end it after the port")
	}
	port := cmp.Or(u.Port(), defaultPorts[u.Scheme])
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
		return Source{}, fmt.Errorf("the URL's port is out of range; give one from 1 to 65535, such as %s", defaultPorts[u.Scheme])
	}
	source := Source{Address: net.JoinHostPort(u.Hostname(), port)}
	if u.Scheme == "ssl" {
		source.TLS = &tls.Config{ServerName: u.Hostname(), MinVersion: tls.VersionTLS12}
	}
	return source, nil
}
