package simulation

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// accountStorage is the limit that the account reports. It is either all free or all used.
const accountStorage = 1 << 40

// A stream is a JetStream log that never loses a record that it has taken.
type stream struct {
	config  jetstream.StreamConfig
	purged  uint64   // how many records are gone from its start
	records [][]byte // the rest
}

func (st *stream) last() uint64 { return st.purged + uint64(len(st.records)) }

func (st *stream) info() jetstream.StreamInfo {
	return jetstream.StreamInfo{
		Config:  st.config,
		State:   jetstream.StreamState{Msgs: uint64(len(st.records)), FirstSeq: st.purged + 1, LastSeq: st.last()},
		Cluster: &jetstream.ClusterInfo{Leader: "simulated"},
	}
}

// serveJetStream handles m if it is an API call or an append, and reports whether it was.
// Like the rest of this file, it runs under the server's lock.
func (s *natsServer) serveJetStream(m natsMessage) bool {
	if call, ok := strings.CutPrefix(m.subject, "$JS.API."); ok {
		s.serveAPI(call, m)
		return true
	}
	for _, st := range s.streams {
		if slices.Contains(st.config.Subjects, m.subject) {
			s.scheduleAppend(st, m)
			return true
		}
	}
	return false
}

func (s *natsServer) serveAPI(call string, m natsMessage) {
	verb, name := call, ""
	if dot := strings.LastIndexByte(call, '.'); dot >= 0 {
		verb, name = call[:dot], call[dot+1:]
	}
	st := s.streams[name]
	switch {
	case verb == "DIRECT.GET" && st != nil:
		s.read(st, m)
	case s.leaderless.active():
	case verb == "INFO":
		var account jetstream.AccountInfo
		account.Limits.MaxStore = accountStorage
		if s.full.active() {
			account.Store = accountStorage
		}
		s.answer(m, account)
	case verb == "STREAM.CREATE":
		if st == nil {
			st = new(stream)
			s.decode(m, &st.config)
			s.streams[name] = st
		}
		s.answer(m, st.info())
	case verb == "STREAM.INFO" && st == nil:
		s.answer(m, apiError(404, jetstream.JSErrCodeStreamNotFound, "stream not found"))
	case verb == "STREAM.INFO":
		s.answer(m, st.info())
	case verb == "STREAM.PURGE" && st != nil:
		s.purge(st, m)
	default:
		s.recorder.failf("the simulated NATS server does not know the JetStream call %s; add it", call)
	}
}

// scheduleAppend applies an append after the time that replication takes. The condition is
// checked only then, so an append that is late can be overtaken by its retry or by a new owner.
func (s *natsServer) scheduleAppend(st *stream, m natsMessage) {
	if s.leaderless.active() {
		s.deliverStatus(m.reply, "503")
		return
	}
	delay := between(s.random, time.Millisecond, 8*time.Millisecond)
	if s.strikes(&s.delayingAppends) {
		delay = between(s.random, 100*time.Millisecond, 10*time.Second)
	}
	s.after(delay, func() {
		result := s.append(st, m)
		switch {
		case s.strikes(&s.losingAnswers):
		case s.strikes(&s.delayingAnswers):
			s.after(between(s.random, 100*time.Millisecond, 3*time.Second), func() { s.answer(m, result) })
		default:
			s.answer(m, result)
		}
	})
}

// strikes picks half of the operations while a fault is in force.
func (s *natsServer) strikes(fault *condition) bool { return fault.active() && s.random.IntN(2) == 0 }

func (s *natsServer) append(st *stream, m natsMessage) (result any) {
	headers, _ := nats.DecodeHeadersMsg([]byte(m.headers)) // Without headers there is no condition.
	expected := headers.Get(jetstream.ExpectedLastSeqHeader)
	if expected != "" && expected != strconv.FormatUint(st.last(), 10) {
		s.recorder.count(sawConflict, 1)
		return apiError(400, jetstream.JSErrCodeStreamWrongLastSequence, fmt.Sprint("wrong last sequence: ", st.last()))
	}
	st.records = append(st.records, m.data)
	return jetstream.PubAck{Stream: st.config.Name, Sequence: st.last()}
}

// read answers a direct get with a batch of records, each of which names the one before it.
func (s *natsServer) read(st *stream, m natsMessage) {
	var request struct {
		From     uint64 `json:"seq"`
		Batch    int    `json:"batch"`
		MaxBytes int    `json:"max_bytes"`
	}
	s.decode(m, &request)
	first, last := max(request.From, st.purged+1), st.last()
	if s.strikes(&s.lagging) {
		last -= min(last, 1+s.random.Uint64N(10))
	}
	if first > last {
		s.deliverStatus(m.reply, "404 Message Not Found")
		return
	}
	last = min(last, first+uint64(request.Batch)-1)
	previous, size := uint64(0), 0
	for number := first; number <= last && size < request.MaxBytes; number++ {
		record := st.records[number-st.purged-1]
		headers := fmt.Sprintf("NATS/1.0\r\n%s: %d\r\n%s: %d\r\n\r\n", jetstream.SequenceHeader, number, jetstream.LastSequenceHeader, previous)
		s.deliver(natsMessage{subject: m.reply, headers: headers, data: record})
		previous = number
		size += len(record)
	}
	s.deliverStatus(m.reply, "204 EOB")
}

// purge removes the records before the one that the request names.
func (s *natsServer) purge(st *stream, m natsMessage) {
	var request jetstream.StreamPurgeRequest
	s.decode(m, &request)
	for len(st.records) > 0 && st.purged+1 < request.Sequence {
		st.records[0] = nil
		st.records = st.records[1:]
		st.purged++
	}
	s.recorder.count(sawCompaction, 1)
	s.answer(m, map[string]bool{"success": true})
}

func apiError(status int, code jetstream.ErrorCode, description string) any {
	return map[string]jetstream.APIError{"error": {Code: status, ErrorCode: code, Description: description}}
}

func (s *natsServer) decode(m natsMessage, request any) {
	if err := json.Unmarshal(m.data, request); err != nil {
		s.recorder.failf("the simulated NATS server cannot read the request on %s: %v", m.subject, err)
	}
}

func (s *natsServer) answer(m natsMessage, response any) {
	data, err := json.Marshal(response)
	if err != nil {
		s.recorder.failf("the simulated NATS server cannot answer the request on %s: %v", m.subject, err)
	}
	s.deliver(natsMessage{subject: m.reply, data: data})
}
