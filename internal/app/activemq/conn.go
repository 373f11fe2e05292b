package activemq

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/mooring/mooring/internal/frontend/openwire/command"
	"github.com/mooring/mooring/pkg/agent"
)

const (
	// answerTimeout bounds the wait for one answer, from the source or from Mooring.
	answerTimeout = time.Minute
	// connectTimeout bounds the time from dialling to the source's first command.
	connectTimeout = 15 * time.Second
	// inactivity is how long either side may be silent, unless the source asks for less. It is ActiveMQ's default.
	inactivity = 30 * time.Second
	// goodbyeTimeout bounds the wait for a source that does not answer the goodbye.
	goodbyeTimeout = 2 * time.Second
)

// A conn is an OpenWire connection to the source, with one JMS session.
//
// One goroutine makes the calls. The conn owns two more, which close ends: one reads (conn_read.go), and one sends keep-alives.
type conn struct {
	socket net.Conn
	parser command.Parser // used only by the reader, once that has started
	id     *command.ConnectionID

	lost       context.Context // ends with the cause once the connection has failed
	fail       context.CancelCauseFunc
	goroutines sync.WaitGroup
	responses  chan *command.Response // has room for the answer to the one open call
	pinged     chan struct{}          // the source has asked for a keep-alive
	writing    sync.Mutex

	lastNumber int64 // of a consumer or a transaction
	lastCall   int32

	mu        sync.Mutex
	receivers map[int64]func(delivery) error // by the consumer's number
}

// session is the number of the conn's only session.
const session = 1

// dial connects to the source and logs in. Frames over maxFrame are skipped, and reported as such.
func dial(ctx context.Context, source Source, maxFrame int) (*conn, error) {
	attempt, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	socket, err := openSocket(attempt, source)
	if err != nil {
		return nil, err
	}
	c := newConn(socket, maxFrame)
	silence, err := c.negotiate(attempt)
	if err != nil {
		socket.Close()
		return nil, err
	}
	c.start(silence)
	err = c.logIn(ctx, source)
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func openSocket(ctx context.Context, source Source) (net.Conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", source.Address)
	if err != nil {
		return nil, fmt.Errorf("%w; check the URL, and that the broker is running", err)
	}
	if source.TLS == nil {
		return socket, nil
	}
	secured := tls.Client(socket, source.TLS)
	err = secured.HandshakeContext(ctx)
	if err == nil {
		return secured, nil
	}
	socket.Close()
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return nil, fmt.Errorf("%w; use a host name that the certificate has, and give its authority with --ca-file", err)
	}
	return nil, fmt.Errorf("%w; check that this port speaks TLS, or else use a tcp: URL", err)
}

func newConn(socket net.Conn, maxFrame int) *conn {
	c := &conn{
		socket:    socket,
		parser:    command.Parser{MaxFrame: maxFrame},
		id:        &command.ConnectionID{Value: "ID:mooring-import-" + rand.Text()},
		responses: make(chan *command.Response, 1),
		pinged:    make(chan struct{}, 1),
		receivers: make(map[int64]func(delivery) error),
	}
	c.lost, c.fail = context.WithCancelCause(context.Background())
	return c
}

// negotiate exchanges the first commands, and returns how long a side may be silent. Zero means for ever.
func (c *conn) negotiate(ctx context.Context) (silence time.Duration, _ error) {
	stop := context.AfterFunc(ctx, func() { c.socket.Close() })
	defer stop()
	var first command.Command
	err := c.write(&command.WireFormat{Version: command.LatestVersion, Inactivity: inactivity, InitialDelay: inactivity})
	for buf := make([]byte, 4<<10); first == nil && err == nil; {
		var n int
		n, err = c.socket.Read(buf)
		c.parser.Feed(buf[:n])
		if err == nil {
			first, err = c.parser.Next()
		}
	}
	format, isFormat := first.(*command.WireFormat)
	switch {
	case errors.Is(ctx.Err(), context.Canceled):
		return 0, ctx.Err()
	case err != nil || !isFormat:
		return 0, errors.New("it does not answer in OpenWire; check the port, and whether it needs tcp: or ssl: or a client certificate")
	case format.Version < command.OldestVersion:
		return 0, fmt.Errorf("it speaks OpenWire %d, and the oldest that Mooring knows is %d; upgrade it", format.Version, command.OldestVersion)
	}
	return min(format.Inactivity, inactivity), nil
}

func (c *conn) start(silence time.Duration) {
	c.goroutines.Go(func() {
		c.fail(c.readLoop(silence))
		c.socket.Close() // This frees a write that the source no longer reads.
	})
	c.goroutines.Go(func() { c.keepAlive(silence) })
}

func (c *conn) logIn(ctx context.Context, source Source) error {
	err := c.call(ctx, &command.ConnectionInfo{ID: c.id, ClientID: c.id.Value, User: source.User, Password: source.Password})
	if isRefusal(err) {
		return fmt.Errorf("%w: %w; check --user and the password", agent.ErrRefused, err)
	}
	if err != nil {
		return err
	}
	return c.call(ctx, &command.SessionInfo{ID: &command.SessionID{Connection: c.id.Value, Session: session}})
}

// keepAlive keeps the source from dropping the connection while the importer waits for Mooring.
func (c *conn) keepAlive(silence time.Duration) {
	if silence == 0 {
		silence = inactivity // The source needs none, but a firewall on the way may.
	}
	ticker := time.NewTicker(silence / 3)
	defer ticker.Stop()
	for {
		select {
		case <-c.lost.Done():
			return
		case <-ticker.C:
		case <-c.pinged:
		}
		if c.write(new(command.KeepAlive)) != nil {
			return
		}
	}
}

// write sends the commands in one piece. A failure ends the connection.
func (c *conn) write(commands ...command.Command) error {
	var frames []byte
	for _, cmd := range commands {
		frames = command.Append(frames, cmd)
	}
	c.writing.Lock()
	defer c.writing.Unlock()
	_ = c.socket.SetWriteDeadline(time.Now().Add(answerTimeout)) // If this fails, so does the write.
	if _, err := c.socket.Write(frames); err != nil {
		c.fail(connectionLost(err))
		return context.Cause(c.lost)
	}
	return nil
}

// call sends the commands, and waits for the answer to the last one. If the source refuses
// that, the error is a *command.Exception. Any other error ends the connection.
func (c *conn) call(ctx context.Context, commands ...command.Command) error {
	if err := context.Cause(c.lost); err != nil {
		return err
	}
	for _, cmd := range commands {
		c.lastCall++
		cmd.Head().CommandID = c.lastCall
	}
	commands[len(commands)-1].Head().ResponseRequired = true
	if err := c.write(commands...); err != nil {
		return err
	}
	response := c.awaitResponse(ctx)
	switch {
	case response == nil:
		return context.Cause(c.lost)
	case response.To != c.lastCall:
		c.fail(errUnaskedAnswer)
		return errUnaskedAnswer
	case response.Exception != nil:
		return response.Exception
	}
	return nil
}

// awaitResponse returns the next answer, or nil once the connection has ended without one.
func (c *conn) awaitResponse(ctx context.Context) *command.Response {
	select {
	case response := <-c.responses:
		return response
	case <-ctx.Done():
		c.fail(ctx.Err())
	case <-time.After(answerTimeout):
		c.fail(fmt.Errorf("ActiveMQ has not answered for %v; look at its log", answerTimeout))
	case <-c.lost.Done():
	}
	select {
	case response := <-c.responses: // The source may hang up just after it has answered, as when it refuses a login.
		return response
	default:
		return nil
	}
}

// isRefusal reports whether err is the source's refusal of one call, after which the connection goes on.
func isRefusal(err error) bool {
	_, refused := errors.AsType[*command.Exception](err)
	return refused
}

// close says goodbye if it still can, which keeps a warning out of the source's log, and ends the goroutines.
func (c *conn) close() {
	ctx, cancel := context.WithTimeout(context.Background(), goodbyeTimeout)
	defer cancel()
	// If a consumer is still open, Mooring may have stored its messages. So they must count as redelivered.
	if c.call(ctx, &command.Remove{ID: c.id, LastDelivered: command.UnknownDelivered}) == nil {
		_ = c.write(new(command.Shutdown)) // The source has let go of everything already.
	}
	c.fail(net.ErrClosed)
	c.socket.Close()
	c.goroutines.Wait()
}
