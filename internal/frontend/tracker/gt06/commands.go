package gt06

import (
	"cmp"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/mooring/mooring/pkg/device"
)

// maxCommand is the longest command text that fits a frame with a one-byte length. The body also
// holds the text's length (1 byte) and the command's id (4 bytes).
const maxCommand = 255 - overhead - 5

const defaultPassword = "000000"

// command sends the request's body to the tracker as a text command.
func command(c *device.Command) error {
	text := strings.TrimSpace(string(c.Body))
	if text == "" || len(text) > maxCommand || strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return fmt.Errorf("give the command as the body, in 1 to %d printable ASCII characters, such as WHERE#", maxCommand)
	}
	s := sessionOf(c.Device)
	s.commandID++
	s.serial++
	body := be.AppendUint32([]byte{byte(4 + len(text))}, s.commandID)
	body = append(body, text...)
	c.Send(s.commandID, encode(typeCommand, body, s.serial))
	return nil
}

func locate(c *device.Command) error {
	c.Then(device.Message{Type: "command", Body: []byte("WHERE#")}, func(answer device.Message) error {
		c.Reply(answer)
		return nil
	})
	return nil
}

func track(c *device.Command) error {
	seconds, err := strconv.ParseUint(strings.TrimSpace(string(c.Body)), 10, 16)
	if err != nil || seconds == 0 {
		return errors.New("give the seconds between reports as the body, from 1 to 65535")
	}
	return sendChecked(c, fmt.Sprintf("TIMER,%d#", seconds))
}

func reboot(c *device.Command) error { return sendChecked(c, "RESET#") }

var isPassword = regexp.MustCompile(`^[0-9A-Za-z]+$`).MatchString

// switchEngine returns the handler that sends relayText, or dydWord and the password to the models that need those.
func switchEngine(relayText, dydWord string) func(*device.Command) error {
	return func(c *device.Command) error {
		if c.Device.Option(optionEngine) != "dyd" {
			return sendChecked(c, relayText)
		}
		password := cmp.Or(c.Device.Option(optionPassword), defaultPassword)
		if !isPassword(password) {
			return errors.New("the option password holds a character that could end the command; give only letters and digits")
		}
		return sendChecked(c, dydWord+","+password+"#")
	}
}

// isRefusal recognises the words with which trackers turn a command down. An answer has no result code.
var isRefusal = regexp.MustCompile(`(?i)error|fail|invalid|incorrect`).Match

// sendChecked sends a text on behalf of c. It replies with the tracker's text, unless that is a refusal.
func sendChecked(c *device.Command, text string) error {
	c.Then(device.Message{Type: "command", Body: []byte(text)}, func(answer device.Message) error {
		if isRefusal(answer.Body) {
			return fmt.Errorf("the tracker answered %q; send this model's own text with the type command", answer.Body)
		}
		c.Reply(answer)
		return nil
	})
	return nil
}

// sendRaw writes the bytes that the request's body gives in hex, once. Nothing says what their answer would be.
func sendRaw(c *device.Command) error {
	frame, err := hex.DecodeString(strings.Join(strings.Fields(string(c.Body)), ""))
	if err != nil || len(frame) == 0 || len(frame) > maxFrame {
		return fmt.Errorf("give a whole frame of up to %d bytes as the body, in hex", maxFrame)
	}
	c.Device.Write(frame)
	c.Reply(device.Message{Body: []byte("sent")})
	return nil
}

// onAnswer gives a text to the command that waits for it. It publishes a position in that text even if none waits.
func onAnswer(d *device.Device, f device.Frame) error {
	commandID, encoded, err := parseAnswer(f.Header[0], f.Body)
	if err != nil {
		return device.Malformed
	}
	text := strings.ToValidUTF8(strings.Trim(string(encoded), "\x00"), "\ufffd")
	c := d.Awaiting(commandID)
	if c != nil {
		c.Reply(device.Message{Body: []byte(text)})
	}
	if p, ok := parseTextPosition(text, d.Zone()); ok {
		return d.Report(f, nil, p)
	}
	if c == nil {
		return device.Unasked
	}
	return nil
}

var textPosition = regexp.MustCompile(`^Current position!Lat:([NS])(\d+\.\d+),Lon:([EW])(\d+\.\d+),` +
	`Course:(\d{1,3}\.\d+),Speed:(\d+\.\d+),DateTime:(\d{4})-(\d\d)-(\d\d) +(\d\d):(\d\d):(\d\d)`)

// parseTextPosition reads the text with which some models answer WHERE#.
func parseTextPosition(text string, zone *time.Location) (p device.Position, ok bool) {
	fields := textPosition.FindStringSubmatch(text)
	if fields == nil {
		return p, false
	}
	number := func(i int) float64 {
		n, _ := strconv.ParseFloat(fields[i], 64) // Only overflow is left, whose infinity is not Possible.
		return n
	}
	whole := func(i int) int { return int(number(i)) }
	p = device.Position{
		Lat: number(2), Lon: number(4), Course: whole(5), Speed: number(6), Valid: true,
		Time: device.Date(whole(7), whole(8), whole(9), whole(10), whole(11), whole(12), zone),
	}
	if fields[1] == "S" {
		p.Lat = -p.Lat
	}
	if fields[3] == "W" {
		p.Lon = -p.Lon
	}
	return p, p.Possible()
}

// parseAnswer returns the command id and the text in a tracker's answer. The body has one of two layouts:
//
//	typeLongAnswer  command id (4)  encoding (1)  text
//	typeAnswer      length (1)  command id (4)  text  optional language (2)
func parseAnswer(kind byte, b []byte) (commandID uint32, text []byte, err error) {
	const utf16 = 2
	switch {
	case len(b) < 5:
		return 0, nil, errors.New("too short")
	case kind == typeLongAnswer && b[4] == utf16:
		text, err = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder().Bytes(b[5:])
		return be.Uint32(b), text, err
	case kind == typeLongAnswer:
		return be.Uint32(b), b[5:], nil
	case int(b[0]) == len(b)-1 && (len(b) < 7 || b[len(b)-2] != 0): // no language follows
		return be.Uint32(b[1:]), b[5:], nil
	}
	// Some trackers give 0 for the inner length, so the text is taken to end where the language begins.
	return be.Uint32(b[1:]), b[5:max(len(b)-2, 5)], nil
}

func status(c *device.Command) error {
	body, err := json.Marshal(sessionOf(c.Device))
	if err == nil {
		c.Reply(device.Message{Body: body})
	}
	return err
}
