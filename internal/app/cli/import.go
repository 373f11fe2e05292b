package cli

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mooring/mooring/internal/app/activemq"
	"github.com/mooring/mooring/internal/common/text"
	"github.com/mooring/mooring/pkg/agent"
)

const (
	// sourcePasswordVariable has no MOORING_ prefix, because that is for settings.
	sourcePasswordVariable = "ACTIVEMQ_PASSWORD"
	maxPasswordFile        = 4 << 10
	maxAuthorityFile       = 4 << 20
)

// importFlags say how to log in at the broker that is imported from.
type importFlags struct{ user, password, passwordFile, caFile string }

func importCommand() *cobra.Command {
	var flags importFlags
	cmd := &cobra.Command{
		Use:   "activemq URL [QUEUE...]",
		Short: "Move the queues of a running ActiveMQ broker into Mooring",
		Long: `Moves the messages of all queues, or of the named ones, from ActiveMQ Classic
into Mooring's queues of the same names. URL is the broker's OpenWire port, as
tcp://HOST:PORT or ssl://HOST:PORT. Stop the broker's own consumers first.

A message leaves ActiveMQ only once Mooring has stored it. After an interruption,
run the command again. It loses nothing. docs/import.md names the two cases in
which a batch can be doubled.

A queue stops at the first message that cannot be moved. The command says why,
goes on with the other queues, and then fails. Scheduled messages and durable
subscriptions are not moved.`,
		Example: `  mooring import activemq tcp://localhost:61616
  mooring import activemq ssl://old:61617 orders invoices --user admin --password-file secret`,
	}
	cmd.Flags().StringVar(&flags.user, "user", "", "The user `name` at ActiveMQ.")
	cmd.Flags().StringVar(&flags.passwordFile, "password-file", "", "Read that user's password from this `file`, and not from "+sourcePasswordVariable+".")
	cmd.Flags().StringVar(&flags.password, "password", "", "The password itself. Other users of this machine can see flags.")
	cmd.Flags().StringVar(&flags.caFile, "ca-file", "", "For ssl:, trust the certificates in this PEM `file`, and not the system's.")
	clientCommand(cmd, func(ctx context.Context, c *client) error {
		source, err := flags.source(c.args[0])
		for _, queue := range c.args[1:] {
			err = cmp.Or(err, activemq.CheckQueue(queue))
		}
		if err != nil {
			return withStatus(statusUsage, err)
		}
		return c.withAgent(ctx, func(a *agent.Agent) error { return importQueues(ctx, c, a, source) })
	})
	group := commandGroup(&cobra.Command{Use: "import", Short: "Move queues from another broker"}, cmd)
	group.Example, _, _ = strings.Cut(cmd.Example, "\n") // The other example has flags that the group lacks.
	return group
}

// source returns the broker at a URL, with the password and the certificates that the flags name.
func (f *importFlags) source(url string) (activemq.Source, error) {
	source, err := activemq.ParseURL(url)
	if err != nil {
		return source, err
	}
	source.User = f.user
	source.Password, err = f.readPassword()
	if err != nil || f.caFile == "" {
		return source, err
	}
	if source.TLS == nil {
		return source, errors.New("--ca-file is for TLS, and a tcp: URL has none; use an ssl: URL, or leave the flag out")
	}
	certificates, err := text.ReadFile(f.caFile, maxAuthorityFile)
	if err != nil {
		return source, fmt.Errorf("--ca-file: %w", err)
	}
	source.TLS.RootCAs = x509.NewCertPool()
	if !source.TLS.RootCAs.AppendCertsFromPEM([]byte(certificates)) {
		return source, fmt.Errorf("--ca-file: %s holds no certificate in PEM; export one with `keytool -exportcert -rfc`", f.caFile)
	}
	return source, nil
}

func (f *importFlags) readPassword() (string, error) {
	switch {
	case f.passwordFile == "":
		return cmp.Or(f.password, os.Getenv(sourcePasswordVariable)), nil
	case f.password != "":
		return "", errors.New("--password and --password-file are both given; leave one out")
	}
	content, err := text.ReadFile(f.passwordFile, maxPasswordFile)
	if err != nil {
		return "", fmt.Errorf("--password-file: %w", err)
	}
	return strings.TrimRight(content, "\r\n"), nil
}

// importQueues moves the queues one after the other. Its error has a line for each that is not empty afterwards.
func importQueues(ctx context.Context, c *client, a *agent.Agent, source activemq.Source) error {
	importer, err := activemq.Connect(ctx, source, a)
	if err != nil {
		return err
	}
	defer importer.Close()
	queues, wildcards, err := importer.Queues(ctx, c.args[1:])
	if err != nil {
		return err
	}
	for _, wildcard := range wildcards {
		c.notice("left out %.200q, which is a wildcard; any messages that were sent to it move with the first queue that it matches", wildcard)
	}
	progress := newImportProgress(c.output, len(queues))
	defer progress.end()
	var failures []error
	for _, queue := range queues {
		report, err := importer.Move(ctx, queue, progress.show)
		if report.Err != nil {
			failures = append(failures, fmt.Errorf("%.200s: %w", queue, report.Err))
		}
		if err != nil {
			report.Err = explainCut(ctx, err)
			failures = append(failures, report.Err)
		}
		failures = append(failures, progress.finish(report))
		if err != nil {
			return errors.Join(failures...)
		}
	}
	if err := errors.Join(failures...); err != nil {
		return withStatus(statusFailed, err) // The causes may differ from queue to queue, so none of them sets the status.
	}
	return nil
}

// explainCut adds the remedy to an error that has ended an import part-way.
func explainCut(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	return fmt.Errorf("%w; run the command again to go on, which loses and doubles nothing", err)
}
