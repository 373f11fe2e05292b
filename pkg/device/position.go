package device

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"maps"
	"math"
	"strconv"
	"strings"
	"time"
)

// A Position is what a tracker reports.
type Position struct {
	Time     time.Time // by the device's clock; zero if that gave an impossible date
	Lat, Lon float64   // degrees, negative in the south and the west
	Speed    float64   // km/h
	Course   int       // degrees, clockwise from north
	Valid    bool      // the device says that it has a fix
	Alarm    int64     // the protocol's own code or bits; 0 for none
	Details  any       // optional further data, which encoding/json must be able to marshal

	Ignition Ignition
	// Alarms are all that the frame has. Each becomes an event, unless it is in Lasting and was active already.
	Alarms Alarms
	// Lasting are the alarms whose present state the frame gives, whether they are on or off, as status bits do.
	// An alarm that a frame announces once, as when a button is pressed, does not belong here.
	Lasting Alarms
	// OtherCode is the maker's code for the alarm Other. If that is lasting, it is the bits that have no name.
	OtherCode int64
	// Absent says that the frame has no place, as a heartbeat has none. Nothing is then published
	// on topic:positions. Its alarms, its ignition and the readings in its Details still count.
	Absent bool
}

// Possible reports whether the coordinates are in range and the speed is finite.
func (p Position) Possible() bool {
	return math.Abs(p.Lat) <= 90 && math.Abs(p.Lon) <= 180 && math.Abs(p.Speed) < math.Inf(1)
}

// Date is like time.Date, but returns the zero time for an impossible date instead of normalising it.
func Date(year, month, day, hour, minute, second int, zone *time.Location) time.Time {
	t := time.Date(year, time.Month(month), day, hour, minute, second, 0, time.UTC)
	y, m, d := t.Date()
	h, i, s := t.Clock()
	if [6]int{y, int(m), d, h, i, s} != [6]int{year, month, day, hour, minute, second} {
		return time.Time{}
	}
	return time.Date(year, m, day, hour, minute, second, 0, zone)
}

// A Report is a position as a [Host] receives it, to be published on topic:positions.
type Report struct {
	Position
	ID       string // the message id, which is the same if the device sends the frame again
	Terminal string // PROTOCOL/ID
	Protocol string
	Received time.Time
}

// AppendJSON appends the report as the body of its message. It fails if the Position is
// not Possible, or its Details cannot be marshalled.
func (r Report) AppendJSON(b []byte) ([]byte, error) {
	if !r.Possible() {
		return nil, Malformed
	}
	b = appendText(append(b, `{"terminal":`...), r.Terminal)
	b = appendText(append(b, `,"protocol":`...), r.Protocol)
	b = strconv.AppendFloat(append(b, `,"lat":`...), r.Lat, 'f', -1, 64)
	b = strconv.AppendFloat(append(b, `,"lon":`...), r.Lon, 'f', -1, 64)
	b = strconv.AppendFloat(append(b, `,"speed":`...), r.Speed, 'f', -1, 64)
	b = strconv.AppendInt(append(b, `,"course":`...), int64(r.Course), 10)
	b = strconv.AppendBool(append(b, `,"valid":`...), r.Valid)
	b = strconv.AppendInt(append(b, `,"alarm":`...), r.Alarm, 10)
	b = strconv.AppendInt(append(b, `,"received":`...), r.Received.UnixMilli(), 10)
	if !r.Time.IsZero() {
		b = strconv.AppendInt(append(b, `,"time":`...), r.Time.UnixMilli(), 10)
	}
	if r.Ignition != IgnitionUnknown {
		b = strconv.AppendBool(append(b, `,"ignition":`...), r.Ignition == IgnitionOn)
	}
	if names := r.Alarms.Names(); len(names) > 0 {
		b = append(b, `,"alarms":["`+strings.Join(names, `","`)+`"]`...)
	}
	if r.Details != nil {
		details, err := json.Marshal(r.Details)
		if err != nil {
			return nil, err
		}
		b = append(append(b, `,"details":`...), details...)
	}
	return append(b, '}'), nil
}

// appendText appends text as a JSON string. It uses encoding/json only for text that might need escaping.
func appendText(b []byte, text string) []byte {
	mayNeedEscape := func(c rune) bool { return c < '-' || c > 'z' || c == '\\' || c == '<' || c == '>' }
	if strings.ContainsFunc(text, mayNeedEscape) {
		quoted, _ := json.Marshal(text) // marshalling a string cannot fail
		return append(b, quoted...)
	}
	return append(append(append(b, '"'), text...), '"')
}

// Properties yields the report's fields that selectors can test.
func (r Report) Properties(yield func(name string, value any) bool) {
	more := yield("terminal", r.Terminal) && yield("protocol", r.Protocol) &&
		yield("lat", r.Lat) && yield("lon", r.Lon) && yield("speed", r.Speed) && yield("course", int64(r.Course)) &&
		yield("valid", r.Valid) && yield("alarm", r.Alarm) && yield("received", r.Received.UnixMilli()) &&
		(r.Time.IsZero() || yield("time", r.Time.UnixMilli())) &&
		(r.Ignition == IgnitionUnknown || yield("ignition", r.Ignition == IgnitionOn)) &&
		r.Alarms != 0 && yield("alarms", r.Alarms.String())
	if !more {
		return
	}
	for _, alarm := range r.Alarms.Names() {
		if !yield(strings.ReplaceAll(alarm, "-", "_"), true) { // A selector cannot name a property that has a hyphen.
			return
		}
	}
}

func (r Report) message() (Message, error) {
	body, err := r.AppendJSON(nil)
	return Message{Type: "position", Body: body, Properties: maps.Collect(r.Properties)}, err
}

// reportID returns the message id of the nth position in a frame. It hashes only the parts that a
// retransmission repeats, so that the broker recognises the duplicate.
func reportID(terminal string, f Frame, n int) string {
	b := append(append(make([]byte, 0, 160), terminal...), 0)
	b = binary.AppendVarint(binary.AppendVarint(b, int64(f.Serial)), int64(n))
	sum := sha256.Sum256(append(b, f.Body...))
	return string(hex.AppendEncode(b[:0], sum[:16]))
}
