package console

// This file defines the JSON form of messages, terminals, history and queues. The API answers with
// these views and the command line prints them with --json, so the two cannot differ.

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"net/url"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/mooring/mooring/internal/common/name"
	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/wire"
)

// A MessageView is a message that was received or browsed.
type MessageView struct {
	ID          string         `json:"id"`
	From        string         `json:"from"`
	To          string         `json:"to"`
	Body        *string        `json:"body,omitempty"`
	BodyBase64  []byte         `json:"body_base64,omitempty"`
	Properties  map[string]any `json:"properties"`
	Redelivered bool           `json:"redelivered"`

	Type          string    `json:"type,omitempty"`
	BodyKind      string    `json:"body_kind,omitempty"`
	Value         any       `json:"value,omitempty"` // a map or stream body, decoded
	Request       bool      `json:"request,omitempty"`
	CorrelationID string    `json:"correlation_id,omitempty"`
	ReplyTo       string    `json:"reply_to,omitempty"`
	Priority      *int      `json:"priority,omitempty"`
	Time          time.Time `json:"time,omitzero"`
	Expires       time.Time `json:"expires,omitzero"`
	Deliveries    int       `json:"deliveries,omitempty"`
	Transient     bool      `json:"transient,omitempty"`
	Origin        string    `json:"origin,omitempty"`
	Missed        int       `json:"missed,omitempty"`

	Group          string            `json:"group,omitempty"`
	Retained       bool              `json:"retained,omitempty"`
	Due            time.Time         `json:"due,omitzero"` // when its sender's delay ends
	SenderID       string            `json:"sender_id,omitempty"`
	SenderTime     time.Time         `json:"sender_time,omitzero"`
	PropertyTypes  map[string]string `json:"property_types,omitempty"` // of the properties that have a narrower type than JSON shows
	UserProperties [][2]string       `json:"user_properties,omitempty"`
	DeadLetter     *DeadLetterView   `json:"dead_letter,omitempty"`
}

// A DeadLetterView says why and when a queue gave up on a message.
type DeadLetterView struct {
	Cause      string    `json:"cause"`
	Reason     string    `json:"reason,omitempty"`
	Deliveries int       `json:"deliveries"`
	Time       time.Time `json:"time,omitzero"`
}

// DefaultPriority is the priority of a persistent message whose sender gave none.
const DefaultPriority = 4

// NewMessageView returns the view of m. The view of any message can be encoded as JSON.
func NewMessageView(m *agent.Message) MessageView {
	r := MessageView{
		ID: m.ID, From: m.From, To: m.To, Properties: finiteMap(m.Properties), Redelivered: m.Redelivered,
		Type: m.Type, Request: m.IsRequest(), CorrelationID: m.CorrelationID, ReplyTo: m.ReplyTo, Priority: m.Priority,
		Time: encodableTime(m.Time), Expires: encodableTime(m.Expires), Deliveries: m.Deliveries, Transient: m.Transient,
		Origin: m.Origin, Missed: m.Missed, Group: m.Group, Retained: m.Retained,
		SenderID: m.SenderID, SenderTime: encodableTime(m.SenderTime), PropertyTypes: narrowTypes(m),
	}
	for _, p := range m.UserProperties {
		r.UserProperties = append(r.UserProperties, [2]string{p.Name, p.Value})
	}
	if m.Delay != 0 && !m.Time.IsZero() {
		r.Due = encodableTime(m.Time.Add(m.Delay))
	}
	if d := m.DeadLetter; d != nil {
		r.DeadLetter = &DeadLetterView{Cause: d.Cause, Reason: d.Reason, Deliveries: d.Deliveries, Time: encodableTime(d.Time)}
	}
	if m.ID != "" && r.Priority == nil { // only a persistent message has an id
		r.Priority = new(DefaultPriority)
	}
	switch m.Kind {
	case agent.MapBody:
		r.BodyKind = "map"
		if entries, err := m.Map(); err == nil {
			r.Value = finiteMap(entries)
		}
	case agent.StreamBody:
		r.BodyKind = "stream"
		if values, err := m.Stream(); err == nil {
			r.Value = finite(values)
		}
	case agent.ProtoBody:
		r.BodyKind = "protobuf"
	case agent.JavaObjectBody:
		r.BodyKind = "java-object"
	}
	if len(m.Body) == 0 || r.BodyKind == "" && utf8.Valid(m.Body) {
		r.Body = new(m.Text())
	} else {
		r.BodyBase64 = m.Body
	}
	return r
}

// narrowTypes names the types of those properties of m that are narrower than a long, a double or a string.
func narrowTypes(m *agent.Message) map[string]string {
	types := make(map[string]string)
	for key, value := range m.ExactProperties() {
		switch value.(type) {
		case int8:
			types[key] = "byte"
		case int16:
			types[key] = "short"
		case int32:
			types[key] = "int"
		case float32:
			types[key] = "float"
		case agent.Char:
			types[key] = "char"
		}
	}
	return types
}

// finite replaces NaN and the infinities, which JSON cannot encode, with strings.
func finite(value any) any {
	switch x := value.(type) {
	case float64:
		if math.IsNaN(x) || math.IsInf(x, 0) {
			return fmt.Sprint(x)
		}
	case map[string]any:
		return finiteMap(x)
	case []any:
		items := make([]any, len(x))
		for i, item := range x {
			items[i] = finite(item)
		}
		return items
	}
	return value
}

func finiteMap(entries map[string]any) map[string]any {
	result := make(map[string]any, len(entries))
	for key, value := range entries {
		result[key] = finite(value)
	}
	return result
}

// encodableTime returns t in UTC, or the zero Time if t lies outside the years 0 to 9999 that JSON can encode.
func encodableTime(t time.Time) time.Time {
	t = t.UTC()
	if t.Year() < 0 || t.Year() > 9999 {
		return time.Time{}
	}
	return t
}

// A TerminalView is what the gateway knows of a name.
type TerminalView struct {
	Name      string          `json:"name"`
	ClientID  string          `json:"client_id,omitempty"` // set if the name has it only in escaped form
	Online    bool            `json:"online"`
	Reachable bool            `json:"reachable"` // has a gateway connection; Online needs only a login session
	Public    string          `json:"public"`
	Kind      string          `json:"kind"`
	Key       string          `json:"key,omitempty"`
	Session   *SessionView    `json:"session,omitempty"`
	Link      *ConnectionView `json:"link,omitempty"`
	LastSeen  time.Time       `json:"last_seen,omitzero"`
	Left      string          `json:"left,omitempty"`
	Refusal   string          `json:"refusal,omitempty"`
	RefusedAt time.Time       `json:"refused_at,omitzero"`

	Labels     map[string]string `json:"labels"` // never nil
	Registered bool              `json:"registered"`

	Device   bool           `json:"device,omitempty"` // a tracker or another device, which has no token
	Position *LastPlaceView `json:"position,omitempty"`
	Tracker  *TrackerView   `json:"tracker,omitempty"`
}

// A SessionView is a terminal's current login session.
type SessionView struct {
	Server    string    `json:"server"`
	Since     time.Time `json:"since,omitzero"`
	RTT       float64   `json:"rtt_ms,omitempty"`
	Mapping   string    `json:"mapping,omitempty"`
	Filtering string    `json:"filtering,omitempty"`
}

// A ConnectionView is a terminal's current connection to a gateway.
type ConnectionView struct {
	From  string    `json:"from"`
	Since time.Time `json:"since,omitzero"`
}

// NeverConnected is TerminalView.Left for a name that no server has let in yet.
const NeverConnected = "never connected"

// NewTerminalView returns the view of t.
func NewTerminalView(t *wire.Terminal) TerminalView {
	r := TerminalView{
		Name: t.Name, ClientID: escapedClientID(t.Name), Online: t.Online, Reachable: t.Link != "", Public: t.Public, Kind: cmp.Or(t.Kind, "unknown"),
		LastSeen: TimeView(t.LastSeen), Left: t.Left, Refusal: t.Refusal, RefusedAt: TimeView(t.RefusedAt),
		Labels: make(map[string]string, len(t.Labels)), Registered: t.Registered,
		Device: t.Device, Position: newLastPlaceView(t.Tracker), Tracker: newTrackerView(t.Tracker),
	}
	maps.Copy(r.Labels, t.Labels)
	if !t.Online && t.LastSeen == 0 && t.Left == "" {
		r.Left = NeverConnected
	}
	if s := t.Session; s != nil {
		r.Session = &SessionView{
			Server: t.LoginServer, Since: TimeView(s.Since), RTT: float64(s.RttMicros) / 1000,
			Mapping: s.Mapping, Filtering: s.Filtering,
		}
	}
	if t.KeyId != 0 {
		r.Key = fmt.Sprintf("%08x", t.KeyId)
	}
	if t.Link != "" {
		r.Link = &ConnectionView{From: t.Link, Since: TimeView(t.LinkSince)}
	}
	return r
}

// escapedClientID returns the client id in an instance name, or "" if the name shows that id as it is.
func escapedClientID(instance string) string {
	escaped, isInstance := strings.CutPrefix(instance, name.InstancePrefix(name.Base(instance)))
	id, err := url.PathUnescape(escaped)
	if !isInstance || err != nil || id == escaped {
		return ""
	}
	return id
}

// A HistoryView is one thing that happened to a name.
type HistoryView struct {
	Name     string     `json:"name"`
	Kind     string     `json:"kind"` // presence, position, event or audit
	Time     time.Time  `json:"time,omitzero"`
	Type     string     `json:"type,omitempty"`
	Detail   string     `json:"detail,omitempty"`
	Actor    string     `json:"actor,omitempty"`
	Repeats  uint64     `json:"repeats,omitempty"` // how many more times the same was done right after
	Position *PlaceView `json:"position,omitempty"`
}

// NewHistoryView returns the view of r.
func NewHistoryView(r *wire.HistoryRecord) HistoryView {
	return HistoryView{
		Name: r.Name, Kind: strings.ToLower(strings.TrimPrefix(r.Kind.String(), "HISTORY_KIND_")), Time: TimeView(r.Time),
		Type: r.Type, Detail: r.Detail, Actor: r.Actor, Repeats: r.Repeats, Position: newPlaceView(r.Position),
	}
}

// TimeView converts the protocol's Unix milliseconds to a time that JSON can encode. 0 gives the zero Time.
func TimeView(ms int64) time.Time {
	if ms == 0 {
		return time.Time{}
	}
	return encodableTime(time.UnixMilli(ms))
}

// A QueueView is a queue, a mailbox, a durable subscription or the queue of an MQTT session.
type QueueView struct {
	Name           string `json:"name"`
	Messages       uint64 `json:"messages"`
	Bytes          uint64 `json:"bytes"`
	Unacknowledged uint64 `json:"unacknowledged"`
	Consumers      uint64 `json:"consumers"`
	Topic          string `json:"topic,omitempty"`
	Selector       string `json:"selector,omitempty"`

	Delayed     uint64   `json:"delayed"`
	Groups      uint64   `json:"groups"`
	Topics      []string `json:"topics,omitempty"`
	Expiry      string   `json:"expiry,omitempty"`
	Exclusive   string   `json:"exclusive,omitempty"`
	DeadLetters string   `json:"dead_letters,omitempty"`
}

// NewQueueView returns the view of q.
func NewQueueView(q *wire.Queue) QueueView {
	view := QueueView{
		Name: q.Name, Messages: q.Messages, Bytes: q.Bytes, Unacknowledged: q.Unacknowledged, Consumers: q.Consumers,
		Topic: q.Topic, Selector: q.Selector,
		Delayed: q.Delayed, Groups: q.Groups, Topics: q.Topics, Exclusive: q.Exclusive, DeadLetters: q.DeadLetters,
	}
	if q.Expiry != 0 {
		view.Expiry = (time.Duration(q.Expiry) * time.Millisecond).String()
	}
	return view
}
