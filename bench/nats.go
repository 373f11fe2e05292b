//go:build linux

package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	natsgo "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/mooring/mooring/internal/auth/token"
	"github.com/mooring/mooring/pkg/wire"
)

const (
	natsTopic = "news"
	natsQueue = "jobs"
)

// natsProgram builds nats-server, at the version in go.mod, and returns its path.
var natsProgram = sync.OnceValues(func() (string, error) {
	cmd := exec.Command("go", "tool", "-n", "nats-server")
	cmd.Stderr = os.Stderr
	path, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("cannot build nats-server: %w; run the benchmark inside Mooring's source tree", err)
	}
	return strings.TrimSpace(string(path)), nil
})

// A natsBroker is nats-server with its defaults: no authentication, no permissions and no monitoring.
type natsBroker struct {
	running processes
	urls    []string
	options []natsgo.Option
	stream  jetstream.Stream
}

func (r *round) startNATS(ctx context.Context, s setup) (*natsBroker, error) {
	s.synced = r.side == natsSynced
	b, err := r.startNATSServers(ctx, s)
	if err != nil || !s.store {
		return b, err
	}
	admin, err := r.connect(ctx, b, 1, func(int) clientConfig { return clientConfig{} })
	if err != nil {
		return nil, err
	}
	config := jetstream.StreamConfig{Name: natsQueue, Storage: jetstream.FileStorage, Replicas: len(b.urls)}
	return b, await(ctx, func() (err error) { // retry until a new cluster has elected its leader
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		b.stream, err = admin[0].(*natsClient).js().CreateStream(ctx, config)
		return err
	})
}

func (r *round) startNATSServers(ctx context.Context, s setup) (*natsBroker, error) {
	program, err := natsProgram()
	if err != nil {
		return nil, err
	}
	b := &natsBroker{options: []natsgo.Option{natsgo.Timeout(waitTimeout), natsgo.NoReconnect()}}
	count := 1
	secure := ""
	if s.cluster {
		count = clusterSize
	}
	if s.tls {
		trust, err := writeCertificate(filepath.Join(r.dir, "tls.pem"))
		if err != nil {
			return nil, err
		}
		b.options = append(b.options, natsgo.Secure(trust))
		secure = "tls { cert_file: tls.pem, key_file: tls.pem, timeout: 60 }\n"
	}
	ports, err := freeAddresses(2 * count)
	if err != nil {
		return nil, err
	}
	b.urls = ports[:count]
	for i, routes := range ports[count:] {
		name := named("nats", i)
		config := fmt.Sprintf("server_name: %s\nlisten: %q\n%s", name, ports[i], secure)
		if s.store && s.synced {
			config += fmt.Sprintf("jetstream { store_dir: %s, sync_interval: always }\n", name)
		} else if s.store {
			config += fmt.Sprintf("jetstream { store_dir: %s }\n", name)
		}
		if s.cluster {
			config += fmt.Sprintf("cluster { name: bench, listen: %q, routes: [\"nats://%s\"] }\n",
				routes, strings.Join(ports[count:], `", "nats://`))
		}
		if err := os.WriteFile(filepath.Join(r.dir, name+".conf"), []byte(config), 0o600); err != nil {
			return nil, err
		}
		p, err := r.start(exec.Command(program, "--config", name+".conf"))
		if err == nil {
			err = awaitListener(ctx, ports[i])
		}
		if err != nil {
			return nil, err
		}
		b.running = append(b.running, p)
	}
	return b, nil
}

// writeCertificate writes a certificate for NATS that is made in the same way as a gateway's, so that
// the handshakes cost the same. It returns the TLS settings for a client.
func writeCertificate(path string) (*tls.Config, error) {
	key := token.NewKey()
	t, err := key.Issue(&wire.Claims{Name: "client"}, time.Now())
	if err != nil {
		return nil, err
	}
	server, err := key.ServerTLS()
	if err != nil {
		return nil, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(server.Certificates[0].PrivateKey)
	if err != nil {
		return nil, err
	}
	text := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})
	for _, der := range server.Certificates[0].Certificate {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	return t.ClientTLS(), os.WriteFile(path, text, 0o600)
}

func (b *natsBroker) servers() processes { return b.running }

func (b *natsBroker) connect(ctx context.Context, c clientConfig) (client, error) {
	conn, err := natsgo.Connect(b.urls[c.server%len(b.urls)], b.options...)
	if err != nil {
		return nil, err
	}
	subject := c.name
	if c.topic {
		subject = natsTopic
	}
	if c.echo {
		_, err = conn.Subscribe(subject, func(m *natsgo.Msg) { _ = m.Respond(m.Data) }) // on an error, the caller times out
	} else if c.receive != nil {
		_, err = conn.Subscribe(subject, func(m *natsgo.Msg) { c.receive(m.Data) })
	}
	if err := errors.Join(err, conn.FlushWithContext(ctx)); err != nil {
		conn.Close()
		return nil, err
	}
	return &natsClient{conn: conn}, nil
}

func (b *natsBroker) stored(ctx context.Context) (int64, error) {
	info, err := b.stream.Info(ctx)
	if err != nil {
		return 0, err
	}
	return int64(info.State.Msgs), nil
}

type natsClient struct {
	conn      *natsgo.Conn
	jetStream jetstream.JetStream
}

func (c *natsClient) js() jetstream.JetStream {
	if c.jetStream == nil {
		c.jetStream, _ = jetstream.New(c.conn) // this fails only for a bad option
	}
	return c.jetStream
}

func (c *natsClient) notify(_ context.Context, to string, body []byte) error {
	return c.conn.Publish(to, body)
}

func (c *natsClient) publish(_ context.Context, body []byte) error {
	return c.conn.Publish(natsTopic, body)
}

func (c *natsClient) request(ctx context.Context, to string, body []byte) ([]byte, error) {
	reply, err := c.conn.RequestWithContext(ctx, to, body)
	if err != nil {
		return nil, err
	}
	return reply.Data, nil
}

func (c *natsClient) send(_ context.Context, body []byte) (receipt, error) {
	future, err := c.js().PublishAsync(natsQueue, body)
	return natsReceipt{future}, err
}

func (c *natsClient) close() { c.conn.Close() }

type natsReceipt struct{ jetstream.PubAckFuture }

func (r natsReceipt) Wait(ctx context.Context) error {
	select {
	case <-r.Ok():
		return nil
	case err := <-r.Err():
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
