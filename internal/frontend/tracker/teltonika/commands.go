package teltonika

import (
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/mooring/mooring/pkg/device"
)

// The content of codecs 12 and 13 is one message: its kind (1), the size of its data (4) and the data.
const (
	kindCommand       = 5
	kindReply         = 6
	messageHeaderSize = 5
	maxCommand        = 1024
)

const (
	locateText = "getgps"
	rebootText = "cpureset"
)

// A reply does not name its command, so only one command is sent at a time. These keys tell that one from those that wait.
const (
	sentKey = iota
	waitingKey
)

// A session is the state of one connection.
type session struct {
	checkDue bool // A call of sendNext is scheduled.
}

func encodeMessage(kind byte, data []byte) []byte {
	content := be.AppendUint32([]byte{kind}, uint32(len(data)))
	return encodePayload(codec12, 1, append(content, data...))
}

// parseMessage returns the kind and the data of the message in a payload.
func parseMessage(payload []byte) (kind byte, data []byte, err error) {
	content := contentOf(payload)
	if len(content) < messageHeaderSize || unsigned(content[1:messageHeaderSize]) != uint64(len(content)-messageHeaderSize) {
		return 0, nil, device.Malformed
	}
	return content[0], content[messageHeaderSize:], nil
}

func isPrintable(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
}

func fixedCommand(text string) func(*device.Command) error {
	return func(c *device.Command) error {
		enqueue(c, text)
		return nil
	}
}

func command(c *device.Command) error {
	text := strings.TrimSpace(string(c.Body))
	if text == "" || len(text) > maxCommand || !isPrintable(text) {
		return fmt.Errorf("give the command as the body, in 1 to %d printable ASCII characters, such as getinfo", maxCommand)
	}
	enqueue(c, text)
	return nil
}

func raw(c *device.Command) error {
	data, err := hex.DecodeString(strings.TrimSpace(string(c.Body)))
	if err != nil || len(data) == 0 || len(data) > maxCommand {
		return fmt.Errorf("give the command's data as the body, as 1 to %d bytes in hex", maxCommand)
	}
	enqueue(c, string(data))
	return nil
}

// track sets the seconds between the records of a moving vehicle: at home, roaming, and on an unknown network.
func track(c *device.Command) error {
	const maxSeconds = 30 * 24 * 60 * 60
	if c.Device.Option(modelOption) != fmb {
		return errors.New("the parameter for the interval depends on the model; set the option model=fmb, or send setparam as a command")
	}
	seconds, err := strconv.Atoi(strings.TrimSpace(string(c.Body)))
	if err != nil || seconds < 1 || seconds > maxSeconds {
		return fmt.Errorf("give the seconds between reports as the body, from 1 to %d", maxSeconds)
	}
	enqueue(c, fmt.Sprintf("setparam 10050:%[1]d;10150:%[1]d;10250:%[1]d", seconds))
	return nil
}

// enqueue sends a command's data once all earlier commands have ended.
func enqueue(c *device.Command, data string) {
	c.State = data
	c.Hold(waitingKey)
	sendNext(c.Device)
}

// sendNext sends the oldest waiting command, unless another still awaits its reply.
func sendNext(d *device.Device) {
	for c := d.Awaiting(waitingKey); c != nil; c = d.Awaiting(waitingKey) {
		if d.Awaiting(sentKey) != nil {
			checkLater(d)
			return
		}
		data := c.State.(string)
		packet := encodePacket(encodeMessage(kindCommand, []byte(data)))
		if data == rebootText { // The tracker restarts without a reply, and would do so again for each repeat.
			d.Write(packet)
			c.Reply(device.Message{Body: []byte("sent")})
		} else {
			c.Send(sentKey, packet)
		}
	}
}

// checkLater schedules sendNext, because a protocol is not told when a command runs out of time.
func checkLater(d *device.Device) {
	if d.State == nil {
		d.State = new(session)
	}
	s := d.State.(*session)
	if s.checkDue {
		return
	}
	s.checkDue = true
	d.After(time.Second, func() {
		s.checkDue = false
		sendNext(d)
	})
}

// onReply handles codec 12, which carries the reply to a command, or else data from the tracker's serial port.
func onReply(d *device.Device, f device.Frame) error {
	kind, data, err := parseMessage(f.Body)
	if err != nil {
		return err
	}
	c := d.Awaiting(sentKey)
	if c == nil || kind != kindReply {
		return reportSerialData(d, f, time.Time{}, data)
	}
	defer sendNext(d)
	if c.Type == "raw" {
		c.Reply(device.Message{Body: hex.AppendEncode(nil, data)})
		return nil
	}
	text := strings.ToValidUTF8(string(data), "\ufffd")
	if c.Type == "locate" {
		if p, ok := parseLocation(text); ok {
			c.ReplyPosition(p)
			return d.Report(f, nil, p)
		}
	}
	if lower := strings.ToLower(text); strings.HasPrefix(lower, "unknown command") || strings.HasPrefix(lower, "error") {
		c.Fail(fmt.Errorf("the tracker refused the command: %q", text))
		return nil
	}
	c.Reply(device.Message{Body: []byte(text)})
	return nil
}

// locationFormat is the reply to locateText. Its first number is 1 while the receiver is on.
const locationFormat = "GPS:%d Sat:%d Lat:%f Long:%f Alt:%d Speed:%d Dir:%d Date: %d/%d/%d Time: %d:%d:%d"

func parseLocation(text string) (p device.Position, ok bool) {
	var receiver, speed, year, month, day, hour, minute, second int
	var more details
	_, err := fmt.Sscanf(text, locationFormat, &receiver, &more.Satellites, &p.Lat, &p.Lon, &more.Altitude, &speed, &p.Course,
		&year, &month, &day, &hour, &minute, &second)
	p.Speed = float64(speed)
	p.Valid = receiver == 1 && more.Satellites > 0
	p.Time = device.Date(year, month, day, hour, minute, second, time.UTC)
	p.Details = &more
	return p, err == nil && p.Possible()
}

// onTimedSerialData handles codec 13, whose data starts with Unix seconds (4).
func onTimedSerialData(d *device.Device, f device.Frame) error {
	_, data, err := parseMessage(f.Body)
	if err != nil || len(data) < 4 {
		return device.Malformed
	}
	return reportSerialData(d, f, timeOf(1000*unsigned(data[:4])), data[4:])
}

// reportSerialData keeps the latest data from a serial port as a reading. Only the equipment on that port knows what the
// data means, so the frame also counts as unknown, and the gateway passes every one on.
func reportSerialData(d *device.Device, f device.Frame, at time.Time, data []byte) error {
	p := device.Position{Absent: true, Time: at, Details: map[string]string{"serial_data": hex.EncodeToString(data)}}
	if err := d.Report(f, nil, p); err != nil {
		return err
	}
	return device.UnknownType
}
