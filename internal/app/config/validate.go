package config

import (
	"errors"
	"fmt"
	"io"

	"github.com/mooring/mooring/internal/client/loginclient"
	"github.com/mooring/mooring/internal/frontend/tracker"
	"github.com/mooring/mooring/internal/frontend/webhook"
	"github.com/mooring/mooring/internal/transport/socket"
	"github.com/mooring/mooring/pkg/device"
)

// Tiers is a set of the three servers.
type Tiers uint8

// The tiers, which combine with |.
const (
	Balancer Tiers = 1 << iota
	Login
	Gateway

	All = Balancer | Login | Gateway
)

// Sections returns the keys and sections that concern a process with these tiers.
func Sections(t Tiers) []string {
	sections := []string{"data", "key", "key-file", "host", "http", "log"}
	if t&Balancer != 0 {
		sections = append(sections, "balancer")
	}
	if t&Login != 0 {
		sections = append(sections, "advertise", "alt-host", "alt-advertise", "balancers", "gateways", "login", "gateway.tls")
	}
	if t&Gateway != 0 {
		sections = append(sections,
			"advertise", "balancers", "gateway", "queues", "fleet", "geofences", "cluster", "devices", "kv", "stomp", "openwire", "mqtt", "console", "certificate")
	}
	return sections
}

// Validate reports every setting that would keep a process with these tiers from running, as far as it can tell
// without binding a port. It checks the sections of other tiers too, because they are likely to share the file.
func (s Settings) Validate(tiers Tiers, protocols ...*device.Protocol) error {
	_, logErr := s.Log.Logger(io.Discard)
	_, httpErr := s.HTTPAddress(tiers)
	_, consoleErr := s.HTTPSAddress()
	_, stompErr := s.STOMPAddress()
	_, openWireErr := s.OpenWireAddress()
	_, mqttErr := s.MQTTAddress()
	_, balancersErr := s.BalancerAddresses()
	_, gatewaysErr := s.GatewayAddresses()
	errs := []error{
		s.checkHost(), s.checkAdvertise(tiers), s.checkAltHost(), s.checkAltAdvertise(),
		logErr, httpErr, balancersErr, gatewaysErr,
		s.Balancer.Validate(), s.Login.Validate(), s.Gateway.Validate(), s.Queues.Validate(),
		s.Fleet.Validate(), s.Cluster.Validate(), s.KV.Validate(), s.Terminal.Validate(),
		stompErr, s.STOMP.Validate(), openWireErr, mqttErr, s.MQTT.Validate(), consoleErr, s.Console.Validate(),
	}
	if tiers&Gateway != 0 { // only the gateway knows which protocols it was built with
		errs = append(errs, tracker.Validate(s.Devices, tracker.Protocols(s.KV, protocols)), s.Certificate.Validate(), s.Geofences.Validate())
		errs = append(errs, webhook.Validate(s.Queues.Declare)) // Other tiers need not be able to read the files of secrets.
	}
	if s.Data == "" {
		errs = append(errs, errors.New("data: is empty; name a folder, or . for the current folder"))
	}
	if tiers&Balancer == 0 && len(s.Balancers) == 0 && s.Balancer.Port == 0 {
		errs = append(errs, errors.New("balancers: is empty, and balancer.port 0 does not say where the balancer is; give its address"))
	}
	return errors.Join(errs...)
}

// ValidateClient reports every setting that would keep a client command from running.
func (s Settings) ValidateClient() error {
	_, logErr := s.Log.Logger(io.Discard)
	_, gatewaysErr := s.GatewayAddresses()
	errs := []error{logErr, gatewaysErr, s.Terminal.Validate()}
	if _, err := socket.WithPort(s.Server, loginclient.DefaultPort); err != nil && s.Server != "" {
		errs = append(errs, fmt.Errorf("server: %w", err))
	}
	if s.Token != "" && s.TokenFile != "" {
		errs = append(errs, errors.New("token: both token and token-file are set; keep one"))
	}
	if s.As != "" && s.Token+s.TokenFile != "" && !s.tokenFitsAs() {
		errs = append(errs, errors.New("as: a token carries its own name; leave out --as, or else --token and MOORING_TOKEN"))
	}
	if s.ConnectTimeout < 0 {
		errs = append(errs, errors.New("connect-timeout: is negative; give a time such as 10s, or 0 for no limit"))
	}
	return errors.Join(errs...)
}

func (s Settings) checkHost() error {
	if !s.HostIP().IsValid() {
		return fmt.Errorf("host: %q is not an IP address; give an address of this machine without a port, or 0.0.0.0 for all; "+
			"a host name belongs in advertise", s.Host)
	}
	return nil
}

func (s Settings) checkAdvertise(tiers Tiers) error {
	if s.Advertise == "" {
		if s.HostIP().IsUnspecified() && tiers != Balancer {
			return fmt.Errorf("advertise: is empty, but host %s binds every address; "+
				"give the name or IP address by which terminals reach this machine", s.Host)
		}
		return nil
	}
	if _, _, err := socket.Split(socket.Join(s.Advertised(), 1)); err != nil || socket.ParseIP(s.Advertise).IsUnspecified() {
		return fmt.Errorf("advertise: terminals cannot be sent to %q; give this machine's name or IP address, without a port",
			s.Advertise)
	}
	return nil
}

func (s Settings) checkAltHost() error {
	alt, first := socket.ParseIP(s.AltHost), s.HostIP()
	if first.IsUnspecified() {
		first = socket.ParseIP(s.Advertise)
	}
	switch {
	case s.AltHost == "" || !s.HostIP().IsValid():
		return nil
	case !first.IsValid():
		return errors.New("alt-host: needs the first address too; set host to one IP address of this machine")
	case !alt.IsValid() || alt.IsUnspecified() || alt == first || alt.Is4() != first.Is4():
		return fmt.Errorf("alt-host: %q is not a second address; give an IP address of this machine other than %v, of the same family",
			s.AltHost, first)
	}
	return nil
}

func (s Settings) checkAltAdvertise() error {
	switch ip := socket.ParseIP(s.AltAdvertise); {
	case s.AltAdvertise == "":
	case s.AltHost == "":
		return errors.New("alt-advertise: is the public address of alt-host, which is empty; set both, or neither")
	case !ip.IsValid() || ip.IsUnspecified():
		return fmt.Errorf("alt-advertise: %q is not an IP address; give the one by which terminals reach alt-host", s.AltAdvertise)
	}
	return nil
}
