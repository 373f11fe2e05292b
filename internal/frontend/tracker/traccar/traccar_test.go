package traccar

import (
	"strings"
	"testing"

	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/device/devicetest"
)

const place = `"outdated":false,"valid":true,"latitude":-35,"longitude":-58.5,"altitude":25,"speed":10,"course":90.2`

func forwarded(fields, attributes string) string {
	return `{"position":{"id":0,"attributes":{` + attributes + `},"deviceId":7,"protocol":"meitrack","deviceTime":"2025-01-02T03:04:09.000+0000",
		"fixTime":"2025-01-02T03:04:05.000+00:00",` + fields + `,"address":null,"network":null},"device":{"id":7,"name":"van","uniqueId":"860000000000001"}}`
}

func post(t *testing.T, c *devicetest.Conn, body string) {
	t.Helper()
	if _, err := c.Request(&device.Request{Body: []byte(body)}); err != nil {
		t.Fatal(err)
	}
}

func TestPosition(t *testing.T) {
	c := devicetest.Open(t, Protocol())
	body := forwarded(place, `"sat":9,"odometer":1500,"power":12.5,"ignition":true,"io7":"on"`)
	post(t, c, body)
	c.WantJSON(`"traccar/860000000000001"`, `"lat":-35,"lon":-58.5,"speed":18.52,"course":90,"valid":true`, `"time":1735787045000,"ignition":true`,
		`{"altitude":25,"io7":"on","odometer":1.5,"protocol":"meitrack","satellites":9,"supply_volts":12.5}`)
	post(t, c, strings.Replace(body, "van", "renamed", 1))
	if c.Reports[0].ID != c.Reports[1].ID {
		t.Error("a retry has a new message id")
	}
}

func TestRepeatedAlarms(t *testing.T) {
	for option, again := range map[string][]string{"": {"sos"}, "all": nil, "none": {"sos", "other", "power-cut"}} {
		c := devicetest.Open(t, Protocol())
		c.Options["lasting"] = option
		alarming := forwarded(place, `"alarm":"powerCut,sos,bonnet"`)
		post(t, c, alarming)
		c.WantEvents("sos", "other", "power-cut")
		post(t, c, forwarded(`"outdated":true`, ""))
		post(t, c, alarming)
		c.WantEvents(again...)
		post(t, c, forwarded(place, ""))
		post(t, c, alarming)
		c.WantEvents("sos", "other", "power-cut")
	}
}

func TestAlarmWithoutPlace(t *testing.T) {
	for _, fields := range []string{`"outdated":true,"latitude":1,"longitude":1`, `"latitude":"north","longitude":1`, `"latitude":91,"longitude":1`} {
		c := devicetest.Open(t, Protocol())
		post(t, c, forwarded(fields, `"alarm":"sos"`))
		c.WantEvents("sos")
		if len(c.Reports) != 0 {
			t.Errorf("%s gave a place: %+v", fields, c.Reports)
		}
	}
}

func TestRefusals(t *testing.T) {
	for body, want := range map[string]string{
		"":                            "set forward.type to json",
		`{"position":{}}`:             "device.uniqueId",
		`{"event":{"type":"alarm"}}`:  "event.forward.url",
		forwarded(`"valid":true`, ""): "malformed",
	} {
		if _, err := devicetest.Open(t, Protocol()).Request(&device.Request{Body: []byte(body)}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", body, err, want)
		}
	}
}

func FuzzRequest(f *testing.F) {
	f.Add(forwarded(place, `"alarm":"sos,x","odometer":1e308,"unknown":{}`))
	f.Fuzz(func(t *testing.T, body string) {
		c := devicetest.Open(t, Protocol())
		_, err := c.Request(&device.Request{Body: []byte(body)})
		if reported := c.CheckReports() != nil; reported != (err == nil) {
			t.Errorf("reported is %v, but the response is %v", reported, err)
		}
	})
}
