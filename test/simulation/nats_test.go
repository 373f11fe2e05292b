package simulation

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

const natsInfo = `INFO {"server_id":"simulated","version":"2.15.3","proto":1,"headers":true,"jetstream":true,"max_payload":1048576}` + "\r\n"

// A natsServer speaks as much of the NATS client protocol as Mooring uses. It stands
// for a whole NATS cluster. This file has core NATS, and jetstream_test.go the logs.
type natsServer struct {
	machine  *machine
	listener *listener
	recorder *recorder
	stopped  chan struct{}
	workers  sync.WaitGroup

	// The faults that are in force.
	dropping        condition // a fifth of all messages to subscribers are dropped
	losingAnswers   condition // half of the appends get no answer
	delayingAnswers condition // half of the appends are answered late
	delayingAppends condition // half of the appends take effect late
	leaderless      condition // JetStream answers only direct reads
	lagging         condition // half of the reads come from a replica that is behind
	full            condition // the account's storage is used up

	mu            sync.Mutex // guards all below, and is held while a message is routed
	random        *rand.Rand
	subscriptions map[subscriptionID]string // the subject of each
	streams       map[string]*stream
	separated     map[*machine]int // by how many faults
}

type subscriptionID struct {
	client *conn
	sid    string
}

// A natsMessage has its headers, if any, as they are on the wire.
type natsMessage struct {
	subject, reply string
	headers        string
	from           *machine // nil for the server's own
	data           []byte
}

func startNATS(h *host, random *rand.Rand, r *recorder) *natsServer {
	s := &natsServer{
		machine: h.machine, listener: h.listen(), recorder: r, stopped: make(chan struct{}), random: random,
		subscriptions: make(map[subscriptionID]string), streams: make(map[string]*stream), separated: make(map[*machine]int),
	}
	s.workers.Go(s.accept)
	return s
}

func (s *natsServer) stop() {
	close(s.stopped)
	s.listener.Close()
	s.listener.host.kill(true)
	s.workers.Wait()
}

func (s *natsServer) accept() {
	for {
		client, err := s.listener.Accept()
		if err != nil {
			return
		}
		s.workers.Go(func() { s.serve(client.(*conn)) })
	}
}

// serve reads a client's operations until its connection ends. Errors of writes
// are ignored throughout, since the next read reports them too.
func (s *natsServer) serve(client *conn) {
	defer client.Close()
	defer s.locked(func() {
		maps.DeleteFunc(s.subscriptions, func(id subscriptionID, _ string) bool { return id.client == client })
	})
	_, _ = io.WriteString(client, natsInfo)
	in := bufio.NewReader(client)
	for {
		line, err := in.ReadString('\n')
		if err != nil {
			return
		}
		words := strings.Fields(line)
		switch operation, args := words[0], words[1:]; {
		case operation == "CONNECT", operation == "PONG":
		case operation == "PING":
			_, _ = io.WriteString(client, "PONG\r\n")
			client.endHandshake()
		case operation == "SUB" && len(args) == 2:
			s.locked(func() { s.subscriptions[subscriptionID{client, args[1]}] = args[0] })
		case operation == "UNSUB" && len(args) == 1:
			s.locked(func() { delete(s.subscriptions, subscriptionID{client, args[0]}) })
		case operation == "PUB", operation == "HPUB":
			m, err := readMessage(in, args, operation == "HPUB")
			if err != nil {
				return
			}
			m.from = client.peer.host.machine
			s.locked(func() { s.route(m) })
		default:
			s.recorder.failf("the simulated NATS server does not know the operation %q; add it", line)
		}
	}
}

func (s *natsServer) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

// after calls f under the lock once the delay has passed, unless the server stops first.
func (s *natsServer) after(delay time.Duration, f func()) {
	s.workers.Go(func() {
		select {
		case <-time.After(delay):
			s.locked(f)
		case <-s.stopped:
		}
	})
}

// readMessage reads the payload of "PUB subject [reply] size" or "HPUB subject [reply] header-size size".
func readMessage(in io.Reader, args []string, hasHeaders bool) (natsMessage, error) {
	takeNumber := func() int {
		n, _ := strconv.Atoi(args[len(args)-1]) // The only client is nats.go, which writes it correctly.
		args = args[:len(args)-1]
		return n
	}
	size, headerSize := takeNumber(), 0
	if hasHeaders {
		headerSize = takeNumber()
	}
	payload := make([]byte, size+len("\r\n"))
	_, err := io.ReadFull(in, payload)
	m := natsMessage{subject: args[0], headers: string(payload[:headerSize]), data: payload[headerSize:size]}
	if len(args) > 1 {
		m.reply = args[1]
	}
	return m, err
}

func (s *natsServer) route(m natsMessage) {
	if s.serveJetStream(m) {
		return
	}
	subscribers := s.deliver(m)
	if subscribers == 0 && m.reply != "" {
		s.deliverStatus(m.reply, "503")
	}
}

// deliver sends m to those who subscribe to its subject, and returns how many they are.
func (s *natsServer) deliver(m natsMessage) (subscribers int) {
	for id, pattern := range s.subscriptions {
		if !subjectMatches(pattern, m.subject) {
			continue
		}
		subscribers++
		if s.drops(m, id.client.peer.host.machine) {
			continue
		}
		frame := fmt.Appendf(nil, "MSG %s %s %s %d\r\n", m.subject, id.sid, m.reply, len(m.data))
		if m.headers != "" {
			frame = fmt.Appendf(nil, "HMSG %s %s %s %d %d\r\n%s", m.subject, id.sid, m.reply, len(m.headers), len(m.headers)+len(m.data), m.headers)
		}
		_, _ = id.client.Write(slices.Concat(frame, m.data, []byte("\r\n")))
	}
	return subscribers
}

// drops reports whether a fault swallows m on its way to a subscriber.
func (s *natsServer) drops(m natsMessage, to *machine) bool {
	betweenGateways := m.from != nil && m.from != to
	if betweenGateways && s.separated[m.from]+s.separated[to] > 0 {
		return true
	}
	return s.dropping.active() && s.random.IntN(5) == 0
}

// separate drops all messages between one gateway and the others. Each of them still reaches JetStream.
func (s *natsServer) separate(m *machine) (rejoin func()) {
	s.locked(func() { s.separated[m]++ })
	return func() { s.locked(func() { s.separated[m]-- }) }
}

func (s *natsServer) deliverStatus(subject, status string) {
	s.deliver(natsMessage{subject: subject, headers: "NATS/1.0 " + status + "\r\n\r\n"})
}

// subjectMatches knows the one wildcard that the NATS client uses: a last token of *, for its inbox.
func subjectMatches(pattern, subject string) bool {
	prefix, isWildcard := strings.CutSuffix(pattern, "*")
	if !isWildcard {
		return pattern == subject
	}
	last, ok := strings.CutPrefix(subject, prefix)
	return ok && !strings.Contains(last, ".")
}
