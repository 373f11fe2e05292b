package device_test

import (
	"bytes"
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/device/devicetest"
)

// toy has frames such as <type body>.
func toy() *device.Protocol {
	number := func(b []byte) uint32 {
		n, _ := strconv.Atoi(string(b))
		return uint32(n)
	}
	return &device.Protocol{
		Name: "toy", MaxFrame: 20,
		Split: func(data []byte) (device.Frame, int, error) {
			end := bytes.IndexByte(data, '>')
			if data[0] != '<' {
				return device.Frame{}, 1, device.Noise
			} else if end < 0 || end >= 20 {
				return device.Frame{}, 0, nil
			}
			kind, body, _ := bytes.Cut(data[1:end], []byte(" "))
			return device.Frame{Type: string(kind), Body: body}, end + 1, nil
		},
		Handlers: map[string]device.Handler{
			"login": {Up: func(d *device.Device, f device.Frame) error { return d.Login(string(f.Body)) }},
			"echo":  {Up: func(d *device.Device, f device.Frame) error { d.Write(f.Body); return nil }},
			"panic": {Up: func(*device.Device, device.Frame) error { panic("oops") }},
			"at": {Up: func(d *device.Device, f device.Frame) error {
				return d.Report(f, []byte("kept"), device.Position{Lat: float64(number(f.Body))})
			}},
			"ask": {
				Timeout: 2 * time.Second,
				Down:    func(c *device.Command) error { c.Send(number(c.Body), append([]byte("?"), c.Body...)); return nil },
				Up: func(d *device.Device, f device.Frame) error {
					c := d.Awaiting(number(f.Body))
					if c == nil {
						return device.Unasked
					}
					c.Reply(device.Message{Body: slices.Clone(f.Body)})
					return nil
				},
			},
			"chain": {Down: func(c *device.Command) error {
				c.Then(ask("1"), func(first device.Message) error {
					c.Then(ask("2"), func(second device.Message) error {
						c.Reply(device.Message{Body: append(first.Body, second.Body...)})
						return nil
					})
					return nil
				})
				return nil
			}},
			"loop":   {Down: func(c *device.Command) error { c.Then(c.Message, nil); return nil }},
			"forget": {Down: func(*device.Command) error { return nil }},
		},
	}
}

func ask(n string) device.Message { return device.Message{Type: "ask", Body: []byte(n)} }

func want(t *testing.T, got []byte, want string) {
	t.Helper()
	if string(got) != want {
		t.Errorf("wrote %q, want %q", got, want)
	}
}

func ended(t *testing.T, o *devicetest.Outcome, answer string, err error) {
	t.Helper()
	if o.Ends != 1 || string(o.Answer.Body) != answer || !errors.Is(o.Err, err) {
		t.Errorf("ended %d times with %q, %v; want once with %q, %v", o.Ends, o.Answer.Body, o.Err, answer, err)
	}
}

func TestFramesResumeAtAnyByte(t *testing.T) {
	input := []byte("<echo a>noise<what><echo b><" + strings.Repeat("x", 30) + "<echo c>")
	for size := 1; size <= len(input); size++ {
		c := devicetest.Open(t, toy())
		var written []byte
		for piece := range slices.Chunk(input, size) {
			buffer := slices.Clone(piece)
			written = append(written, c.Read(buffer)...)
			clear(buffer) // as the next read would
		}
		want(t, written, "abc")
		if size == len(input) {
			c.WantFaults(device.Noise, device.UnknownType, device.Unfinished)
		}
	}
}

func TestUnfinishedFrameIsBoundedInAge(t *testing.T) {
	c := devicetest.Open(t, toy())
	c.Read([]byte("<echo a"))
	c.Wait(20 * time.Second)
	want(t, c.Read([]byte("><ec")), "a")
	c.Wait(29 * time.Second)
	c.Read([]byte("ho")) // which does not make it younger
	c.WantFaults()
	c.Wait(time.Second)
	c.WantFaults(device.Unfinished)
	want(t, c.Read([]byte("<echo b>")), "b")

	p := toy()
	p.Unmarked = true
	c = devicetest.Open(t, p)
	c.Read([]byte("<ec"))
	c.Wait(30 * time.Second)
	if c.Err == nil {
		t.Error("without marks, the connection must close")
	}
}

func TestOnlyStoredPositionsAreAnswered(t *testing.T) {
	c := devicetest.Open(t, toy())
	want(t, c.Read([]byte("<at 1><login 7><at 91><echo a><at 1><echo b>")), "akeptb")
	c.WantFaults(device.Stranger, device.Malformed)
	c.Full = true
	want(t, c.Read([]byte("<echo a><at 2><echo b>")), "ab")
	c.Full = false
	c.Wait(time.Hour)
	c.Read([]byte("<at 1><at 2><login 8><at 1>"))
	if r := c.Reports; r[0].ID != r[1].ID || r[0].ID == r[2].ID || r[0].ID == r[3].ID || r[3].Terminal != "toy/8" {
		t.Errorf("only a repeat may have the same id: %+v", r)
	}
}

func TestCommandIsRepeatedAtGrowingWaits(t *testing.T) {
	c := devicetest.Open(t, toy())
	written, o := c.Command(ask("5"), 0)
	want(t, written, "?5")
	for _, wait := range []time.Duration{2 * time.Second, 4 * time.Second} {
		want(t, c.Wait(wait-1), "")
		want(t, c.Wait(1), "?5")
	}
	want(t, c.Wait(12*time.Second-1), "")
	if o.Ends != 0 {
		t.Error("it ended before its last try had had its wait")
	}
	want(t, c.Wait(1), "")
	ended(t, o, "", device.ErrNoAnswer)
}

func TestAnswersFindTheirCommands(t *testing.T) {
	c := devicetest.Open(t, toy())
	_, first := c.Command(ask("1"), 0)
	_, second := c.Command(ask("2"), 0)
	c.Read([]byte("<ask 2><ask 2><ask 1>"))
	ended(t, first, "1", nil)
	ended(t, second, "2", nil)
	c.WantFaults(device.Unasked)
	want(t, c.Wait(time.Hour), "")
}

func TestChain(t *testing.T) {
	c := devicetest.Open(t, toy())
	chain := device.Message{Type: "chain"}
	written, o := c.Command(chain, 0)
	want(t, written, "?1")
	want(t, c.Read([]byte("<ask 1>")), "?2")
	c.Read([]byte("<ask 2>"))
	ended(t, o, "12", nil)

	_, o = c.Command(chain, 0)
	want(t, c.Wait(time.Hour), "?1?1")
	ended(t, o, "", device.ErrNoAnswer)

	_, o = c.Command(chain, 3*time.Second)
	want(t, c.Wait(time.Hour), "?1") // nothing once it has expired
	ended(t, o, "", device.ErrExpired)

	written, o = c.Command(chain, -1)
	want(t, written, "")
	ended(t, o, "", device.ErrExpired)
}

func TestEveryCommandEnds(t *testing.T) {
	c := devicetest.Open(t, toy())
	for kind, text := range map[string]string{"loop": "too many", "forget": "neither sent", "echo": "use ask, chain, forget, loop"} {
		if _, o := c.Command(device.Message{Type: kind}, 0); o.Ends != 1 || !strings.Contains(o.Err.Error(), text) {
			t.Errorf("%s: %+v, want %q", kind, o, text)
		}
	}
}

func TestPanicClosesTheDeviceInGoodOrder(t *testing.T) {
	p, events := toy(), ""
	p.Accepted = func(*device.Device) error { events += "accepted "; return nil }
	p.Read = func(_ *device.Device, f *device.Frame) error { events += f.Type + " "; return nil }
	p.Closed = func(_ *device.Device, cause error) { events += cause.Error() }
	c := devicetest.Open(t, p)
	_, o := c.Command(device.Message{Type: "chain"}, 0)
	c.Read([]byte("<panic><echo a>"))
	ended(t, o, "", device.ErrGone)
	if events != "accepted panic its protocol panicked: oops" {
		t.Errorf("events: %s", events)
	}
}
