package cluster

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

// maxPartitions is well below the number of streams that a NATS server can replicate.
const maxPartitions = 256

// Settings are the section "cluster".
type Settings struct {
	NATS       []string      `mapstructure:"nats" help:"The NATS servers, as HOST[:PORT] or tls://HOST[:PORT]. Empty means one gateway with its embedded store."`
	Name       string        `mapstructure:"name" help:"Starts the names of the cluster's subjects and streams, so that several clusters can share NATS."`
	Partitions int           `mapstructure:"partitions" help:"Logs over which the queues are spread. Fixed at the cluster's first start."`
	Replicas   int           `mapstructure:"replicas" help:"NATS servers that hold each log: 1, 3 or 5."`
	Lease      time.Duration `mapstructure:"lease" help:"How long a gateway may be silent before the others take its partitions."`
	Storage    int64         `mapstructure:"storage" help:"Bytes that JetStream can store on each NATS server. Sends are refused past half. 0 leaves only the account's limit."`

	User            string `mapstructure:"user" help:"The NATS user."`
	Password        string `mapstructure:"password" secret:"true" help:"That user's password or, without a user, a NATS token. Give it as MOORING_CLUSTER_PASSWORD."`
	CredentialsFile string `mapstructure:"credentials-file" help:"A NATS .creds file, in place of user and password."`
	CAFile          string `mapstructure:"ca-file" help:"The certificate authority of the NATS servers' certificates, in PEM. It turns TLS on."`
	CertFile        string `mapstructure:"cert-file" help:"The certificate that this gateway shows to NATS, in PEM."`
	CertKeyFile     string `mapstructure:"cert-key-file" help:"That certificate's private key, in PEM."`
}

// DefaultSettings returns the defaults.
func DefaultSettings() Settings {
	return Settings{Name: "mooring", Partitions: 16, Replicas: 3, Lease: 5 * time.Second}
}

// Enabled reports whether the settings make the gateway part of a cluster.
func Enabled(s Settings) bool { return len(s.NATS) > 0 }

// Beat returns the time between the beats that gateways send to each other.
func Beat(s Settings) time.Duration { return s.Lease / LeaseBeats }

var validName = regexp.MustCompile(`^[A-Za-z0-9-]{1,64}$`)

// Validate names the first wrong setting and its remedy.
func (s Settings) Validate() error {
	for i, server := range s.NATS {
		if strings.Contains(server, "@") { // The error must not quote such an address.
			return fmt.Errorf("cluster.nats[%d]: holds credentials, which logs would show; move them to cluster.user and cluster.password", i)
		}
		address := strings.TrimSpace(server)
		if !strings.Contains(address, "://") {
			address = "nats://" + address
		}
		u, err := url.Parse(address)
		if err != nil || u.Hostname() == "" || u.Scheme != "nats" && u.Scheme != "tls" {
			return fmt.Errorf("cluster.nats[%d]: %q is not a server's address; write HOST[:PORT], or tls://HOST[:PORT]", i, server)
		}
	}
	switch {
	case !validName.MatchString(s.Name):
		return fmt.Errorf("cluster.name: %q cannot be part of a subject; use up to 64 letters, digits and dashes", s.Name)
	case s.Partitions < 1 || s.Partitions > maxPartitions:
		return fmt.Errorf("cluster.partitions: is %d; use 1 to %d, and a few for each gateway that you expect", s.Partitions, maxPartitions)
	case s.Replicas != 1 && s.Replicas != 3 && s.Replicas != 5:
		return fmt.Errorf("cluster.replicas: is %d; use 3 to survive the loss of one NATS server, 5 for two, or 1 for none", s.Replicas)
	case s.Lease < 500*time.Millisecond:
		return fmt.Errorf("cluster.lease: %v is so short that a busy gateway would pass for dead; give at least 500ms", s.Lease)
	case s.Storage < 0:
		return errors.New("cluster.storage: is negative; give the servers' max_file_store, or 0")
	case (s.CertFile == "") != (s.CertKeyFile == ""):
		return errors.New("cluster.cert-file and cluster.cert-key-file: only one is set; give both or neither")
	case s.CredentialsFile != "" && s.User+s.Password != "":
		return errors.New("cluster.credentials-file: is set beside cluster.user or cluster.password; give one or the other")
	}
	return nil
}

// securityOptions returns the NATS client's options for credentials and TLS.
func (s Settings) securityOptions() (options []nats.Option) {
	switch {
	case s.CredentialsFile != "":
		options = append(options, nats.UserCredentials(s.CredentialsFile))
	case s.User != "":
		options = append(options, nats.UserInfo(s.User, s.Password))
	case s.Password != "":
		options = append(options, nats.Token(s.Password))
	}
	if s.CAFile != "" {
		options = append(options, nats.RootCAs(s.CAFile))
	}
	if s.CertFile != "" {
		options = append(options, nats.ClientCert(s.CertFile, s.CertKeyFile))
	}
	return options
}
