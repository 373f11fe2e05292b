package h02_test

import (
	"bufio"
	"context"
	"errors"
	"math"
	"net"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/h02"

	"github.com/mooring/mooring/pkg/agent"
	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/device/devicetest"
	"github.com/mooring/mooring/pkg/server"
)

const sentence = "*HQ,1000000001,V1,030405,A,3500.0000,S,05830.0000,W,010.00,090,020125,FFFFFBFF#"

// read gives the input to the protocol in pieces of the given size.
func read(t *testing.T, input string, size int) []device.Report {
	c := devicetest.Open(t, h02.Protocol())
	for piece := range slices.Chunk([]byte(input), size) {
		c.Read(piece)
	}
	check(t, c.Err)
	return c.Reports
}

func TestPositionIsAnsweredOnceStored(t *testing.T) {
	c := devicetest.Open(t, h02.Protocol())
	answer := c.Read([]byte(sentence))
	c.WantText(answer, "*HQ,1000000001,V4,V1,20250102030405#")
	c.WantJSON(`"lat":-35`)
	c.WantEvents()

	c.Full = true
	c.WantText(c.Read([]byte(sentence)), "")
}

func TestAlarmIsOneEventWhileItLasts(t *testing.T) {
	c := devicetest.Open(t, h02.Protocol())
	alarming := strings.Replace(sentence, "FFFFFBFF", "FFF7FBFD", 1)
	c.Read([]byte(alarming + alarming))
	c.WantEvents("sos", "power-cut")
	c.Read([]byte(sentence + alarming))
	c.WantEvents("sos", "power-cut")
}

func TestSentences(t *testing.T) {
	at := time.Date(2025, 1, 2, 3, 4, 5, 0, time.UTC)
	usual := device.Position{Time: at, Lat: -35, Lon: -58.5, Speed: 18.52, Course: 90, Valid: true}
	for input, want := range map[string]device.Position{
		sentence: usual,
		"$\x01\x02*\x03#*HQ,1,V1,cut\r\n" + sentence:                            usual,
		"*HQ,1,NBR,030405#*HQ,1,V1,,A,NaN,N,0,E,0,0,,0#" + sentence:             usual,
		"*XX,1,V1,030405,V,954.9490,N,00100.6000,E,  1.0,89.6,020125,0,more,1#": {Time: at, Lat: 9 + 54.949/60, Lon: 1.01, Speed: 1.852, Course: 90},
		"*HQ,1,V1,,,,,,,,,,FFFFFBFF#":                                           {},
		"*HQ,1,V1,030405,A,0,N,0,E,0,0,310225,0#":                               {Valid: true},
	} {
		for _, size := range []int{1, 7, 1000} {
			reports := read(t, input, size)
			if len(reports) != 1 {
				t.Fatalf("%q gave %d positions, want 1", input, len(reports))
			}
			got := reports[0]
			if math.Abs(got.Lat-want.Lat)+math.Abs(got.Lon-want.Lon)+math.Abs(got.Speed-want.Speed) > 1e-9 ||
				got.Course != want.Course || got.Valid != want.Valid || !got.Time.Equal(want.Time) {
				t.Errorf("%q gave %+v, want %+v", input, got.Position, want)
			}
		}
	}
}

func FuzzNoiseDropsNoSentence(f *testing.F) {
	f.Add("*HQ,1,V1,")
	f.Add(sentence)
	f.Fuzz(func(t *testing.T, noise string) {
		if reports := read(t, noise+sentence, 5); len(reports) == 0 || reports[len(reports)-1].Lon != -58.5 {
			t.Errorf("after %q: %+v", noise, reports)
		}
	})
}

func TestGatewayBuiltOutsideTheModule(t *testing.T) {
	settings, err := server.LoadSettings("mooring.yaml")
	check(t, err)
	settings.Data, settings.HTTP.Listen, settings.Devices[0].Listen = t.TempDir(), "0", "127.0.0.1:0"
	settings.Balancer.Port, settings.Login.Port, settings.Gateway.Port, settings.Queues.DiskReserve = 0, 0, 0, 1<<20
	s, err := server.New(settings, server.All, nil, h02.Protocol())
	check(t, err)
	ctx, stop := context.WithTimeout(t.Context(), 10*time.Minute) // it may have to compile the mooring command
	ended := make(chan error)
	go func() { ended <- s.Run(ctx) }()
	defer func() {
		stop()
		check(t, <-ended)
	}()
	connect := func(name string) (*agent.Agent, error) {
		token, err := exec.CommandContext(ctx, "go", "-C", "../..", "run", "./cmd/mooring", "token", name, "--data", settings.Data).Output()
		check(t, err)
		return agent.Connect(ctx, agent.Config{Server: s.Addresses().Balancer.String(), Token: string(token), NoLogin: true})
	}
	a, err := connect("office")
	check(t, err)
	defer a.Close()
	positions, err := a.Subscribe(ctx, "topic:positions", agent.SubscribeOptions{Durable: "all", Selector: "protocol = 'h02' AND speed > 18"})
	check(t, err)

	conn, err := net.Dial("tcp", s.Addresses().Devices[0].String())
	check(t, err)
	defer conn.Close()
	_, err = conn.Write([]byte(sentence))
	check(t, err)
	answer, err := bufio.NewReader(conn).ReadString('#')
	if !regexp.MustCompile(`^\*HQ,1000000001,V4,V1,\d{14}#$`).MatchString(answer) {
		t.Fatalf("the answer is %q, %v", answer, err)
	}
	m, err := positions.Receive(ctx)
	check(t, err)
	if m.From != "h02/1000000001" || m.Properties["lon"] != -58.5 {
		t.Errorf("the position is from %s, with %v", m.From, m.Properties)
	}
	if who, err := a.Who(ctx, "h02/1000000001"); !who.GetOnline() {
		t.Errorf("Who = %v, %v; want it online", who, err)
	}
	if _, err := connect("h02/1000000001"); !errors.Is(err, agent.ErrRefused) {
		t.Errorf("an Agent under the tracker's name: %v, want it refused", err)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
