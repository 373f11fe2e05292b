package device_test

import (
	"bytes"
	"fmt"
	"log"
	"net/netip"
	"time"

	"github.com/mooring/mooring/pkg/device"
)

// lineProtocol is a protocol with one message on each line: a type, a space and a body.
func lineProtocol() *device.Protocol {
	return &device.Protocol{
		Name:     "line",
		MaxFrame: 100,
		Split: func(data []byte) (device.Frame, int, error) {
			line, _, complete := bytes.Cut(data, []byte("\n"))
			if !complete {
				return device.Frame{}, 0, nil
			}
			kind, body, _ := bytes.Cut(line, []byte(" "))
			return device.Frame{Type: string(kind), Body: body}, len(line) + 1, nil
		},
		Handlers: map[string]device.Handler{
			"hello": {Up: func(d *device.Device, f device.Frame) error { return d.Login(string(f.Body)) }},
			"at": {Up: func(d *device.Device, f device.Frame) error {
				p := device.Position{Valid: true}
				if _, err := fmt.Sscan(string(f.Body), &p.Lat, &p.Lon); err != nil {
					return device.Malformed
				}
				return d.Report(f, []byte("ok\n"), p)
			}},
			// The protocol has no serial numbers, so the command and its answer both use the key 0.
			"battery": {
				Down: func(c *device.Command) error {
					c.Send(0, []byte("battery?\n"))
					return nil
				},
				Up: func(d *device.Device, f device.Frame) error {
					c := d.Awaiting(0)
					if c == nil {
						return device.Unasked
					}
					c.Reply(device.Message{Body: bytes.Clone(f.Body)})
					return nil
				},
			},
		},
	}
}

// A printingHost takes the place of the gateway, and prints what the protocol does.
type printingHost struct{}

func (printingHost) Addr() netip.AddrPort     { return netip.AddrPort{} }
func (printingHost) Check(string) error       { return nil }
func (printingHost) Secret(string) []byte     { return make([]byte, 32) }
func (printingHost) Login(id string)          { fmt.Println("login:", id) }
func (printingHost) Count(fault device.Fault) { fmt.Println("fault:", string(fault)) }

func (printingHost) Send(reports []device.Report, ifKept, _ []byte) {
	for _, r := range reports {
		fmt.Println("position:", r.Terminal, r.Lat, r.Lon)
	}
	fmt.Printf("to the device: %q\n", ifKept)
}

// A device logs in, reports a position and answers a command. A Driver runs the protocol without a network.
func Example() {
	must := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	now := time.Now()
	driver := device.NewDriver(lineProtocol(), printingHost{}, device.Options{})
	must(driver.Accept(now))

	must(driver.Read(now, []byte("hello van-7\nat 51.5 "))) // a read may end in the middle of a frame
	must(driver.Read(now, []byte("-0.12\n")))
	must(driver.Read(now, []byte("at home\n")))

	must(driver.Command(now, device.Message{Type: "battery"}, time.Time{}, func(answer device.Message, err error) {
		must(err)
		fmt.Printf("answer: %s\n", answer.Body)
	}))
	must(driver.Read(now, []byte("battery 87%\n")))
	must(driver.Close(now, nil))
	// Output:
	// login: van-7
	// position: line/van-7 51.5 -0.12
	// to the device: "ok\n"
	// fault: malformed
	// to the device: "battery?\n"
	// answer: 87%
}

// A tracker without a fix often sends an impossible date.
func ExampleDate() {
	fmt.Println(device.Date(2024, 2, 29, 12, 0, 0, time.UTC))
	fmt.Println(device.Date(2023, 2, 29, 12, 0, 0, time.UTC).IsZero())
	// Output:
	// 2024-02-29 12:00:00 +0000 UTC
	// true
}
