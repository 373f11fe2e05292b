package config

import (
	"cmp"
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"github.com/mooring/mooring/internal/app/gateway"
	"github.com/mooring/mooring/internal/edge/balancer"
	"github.com/mooring/mooring/internal/transport/socket"
)

// The default HTTP ports differ, so that one of each program can share a host.
const (
	httpPort         = 7480
	balancerHTTPPort = 7481
	loginHTTPPort    = 7482
)

// These listeners are off by default, so their ports appear only as examples in errors.
const (
	exampleSTOMPPort    = 61613
	exampleOpenWirePort = 61616
	exampleMQTTPort     = 8883
	exampleHTTPSPort    = 7443
)

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// HostIP returns the address to bind.
func (s Settings) HostIP() netip.Addr { return socket.ParseIP(s.Host) }

// Advertised returns the name or IP address that terminals are told to connect to.
func (s Settings) Advertised() string {
	return cmp.Or(strings.Trim(s.Advertise, "[]"), s.HostIP().String())
}

// LocalAddress returns the address at which a program on this machine reaches a socket that is bound to the given address.
func LocalAddress(bound netip.AddrPort) string {
	ip := bound.Addr()
	if ip.IsUnspecified() { // a wildcard socket accepts both IPv4 and IPv6
		ip = loopback
	}
	return netip.AddrPortFrom(ip.Unmap(), bound.Port()).String()
}

// OwnBalancer returns the address of a balancer that runs on this machine with these settings.
func (s Settings) OwnBalancer() string {
	return LocalAddress(netip.AddrPortFrom(cmp.Or(s.HostIP(), loopback), uint16(s.Balancer.Port)))
}

// OwnHTTP returns the HTTP address of a `mooring up` or a gateway that runs on this machine with these settings.
func (s Settings) OwnHTTP() (string, error) {
	bound, err := s.HTTPAddress(All)
	if local, ok := s.ReadLocal(); ok && (s.HTTP.Listen == "" || bound.Port() == 0) {
		return local.HTTP, err
	}
	return LocalAddress(bound), cmp.Or(s.checkHost(), err)
}

// HTTPAddress returns the address on which a process with these tiers serves HTTP.
func (s Settings) HTTPAddress(tiers Tiers) (netip.AddrPort, error) {
	if s.HTTP.Listen == "" {
		return netip.AddrPortFrom(s.HostIP(), defaultHTTPPort(tiers)), nil
	}
	// An address without a port suits a settings file that several tiers on one host share.
	if ip := socket.ParseIP(s.HTTP.Listen); ip.IsValid() {
		return netip.AddrPortFrom(ip, defaultHTTPPort(tiers)), nil
	}
	return s.listenAddress("http.listen", s.HTTP.Listen, httpPort)
}

func defaultHTTPPort(tiers Tiers) uint16 {
	switch tiers {
	case Balancer:
		return balancerHTTPPort
	case Login:
		return loginHTTPPort
	}
	return httpPort
}

// STOMPAddress returns the address on which a gateway serves STOMP, or the zero AddrPort if that is off.
func (s Settings) STOMPAddress() (netip.AddrPort, error) {
	return s.listenAddress("stomp.listen", s.STOMP.Listen, exampleSTOMPPort)
}

// OpenWireAddress returns the address on which a gateway serves OpenWire, or the zero AddrPort if that is off.
func (s Settings) OpenWireAddress() (netip.AddrPort, error) {
	return s.listenAddress("openwire.listen", s.OpenWire.Listen, exampleOpenWirePort)
}

// MQTTAddress returns the address on which a gateway serves MQTT, or the zero AddrPort if that is off.
func (s Settings) MQTTAddress() (netip.AddrPort, error) {
	return s.listenAddress("mqtt.listen", s.MQTT.Listen, exampleMQTTPort)
}

// HTTPSAddress returns the address on which a gateway serves the console over TLS, or the zero AddrPort if that is off.
func (s Settings) HTTPSAddress() (netip.AddrPort, error) {
	return s.listenAddress("console.https", s.Console.HTTPS, exampleHTTPSPort)
}

// ConsoleURL returns the URL of a console that is bound to the given address. Without TLS, the URL
// uses a local address where it can, so that a browser does not send a token over the network in clear text.
func (s Settings) ConsoleURL(bound netip.AddrPort) string {
	switch {
	case s.Console.HTTPS == "":
		return "http://" + LocalAddress(bound)
	case s.Advertise == "" || bound.Addr().IsLoopback():
		return "https://" + LocalAddress(bound)
	}
	return "https://" + socket.Join(s.Advertised(), bound.Port())
}

// listenAddress parses the value of the setting key, which is IP:PORT, or a port to bind on the setting host.
// An empty value gives the zero AddrPort.
func (s Settings) listenAddress(key, given string, examplePort int) (netip.AddrPort, error) {
	if port, err := strconv.ParseUint(given, 10, 16); err == nil {
		return netip.AddrPortFrom(s.HostIP(), uint16(port)), nil
	}
	address, ok := socket.ParseBind(given)
	if !ok && given != "" {
		return address, fmt.Errorf("%s: %q is not an address to bind; write IP:PORT, such as 127.0.0.1:%d, or a port alone",
			key, given, examplePort)
	}
	return address, nil
}

// BalancerAddresses returns the setting balancers, with the default port where none is given.
func (s Settings) BalancerAddresses() ([]string, error) {
	return withPorts("balancers", s.Balancers, balancer.DefaultSettings().Port)
}

// GatewayAddresses returns the setting gateways, with the default port where none is given.
func (s Settings) GatewayAddresses() ([]string, error) {
	return withPorts("gateways", s.Gateways, gateway.DefaultSettings().Port)
}

func withPorts(key string, given []string, port int) (addresses []string, err error) {
	for _, g := range given {
		address, err := socket.WithPort(g, uint16(port))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", key, err)
		}
		addresses = append(addresses, address)
	}
	return addresses, nil
}
