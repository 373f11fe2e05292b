package osmand

import (
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/mooring/mooring/pkg/device"
	"github.com/mooring/mooring/pkg/device/devicetest"
)

const (
	place    = "id=phone-1&lat=-35&lon=-58.5"
	wantTime = `"time":1735787045000`
	location = `{"device_id":"phone-1","location":{"timestamp":"2025-01-02T03:04:05Z","odometer":1500,"battery":{"level":0.79,"is_charging":true},
		"coords":{"latitude":-35,"longitude":-58.5,"speed":5,"heading":-1,"altitude":25},"extras":{"alarm":"sos","job":"7"}}}`
)

func get(query string) *device.Request {
	values, _ := url.ParseQuery(query)
	return &device.Request{Method: "GET", Query: values}
}

func post(contentType, body string) *device.Request {
	return &device.Request{Method: "POST", ContentType: contentType, Body: []byte(body)}
}

// send returns the body of the response to a request that must be accepted.
func send(t *testing.T, c *devicetest.Conn, r *device.Request) []byte {
	t.Helper()
	body, err := c.Request(r)
	if err != nil {
		t.Fatal(err)
	}
	return body
}

func TestQueryForm(t *testing.T) {
	for query, want := range map[string]string{
		place + "&timestamp=1735787045":                 wantTime,
		place + "&timestamp=1735787045000":              wantTime,
		place + "&timestamp=2025-01-02T00:04:05-03:00":  wantTime,
		place + "&timestamp=2025-01-02+03:04:05":        wantTime,
		place + "&timestamp=soon&speed=NaN":             `"unknown":{"speed":"4e614e","timestamp":"736f6f6e"}`,
		place + "&speed=10&bearing=359.7&valid=0":       `"speed":18.52,"course":0,"valid":false`,
		place + "&ignition=true&batt=87&sim=0123&rpm=9": `"ignition":true,"details":{"battery_percent":87,"rpm":9,"sim":"0123"}`,
		"deviceid=phone-1&location=-35,-58.5":           `"valid":true`,
	} {
		for _, r := range []*device.Request{get(query), post("application/x-www-form-urlencoded", query)} {
			c := devicetest.Open(t, Protocol())
			send(t, c, r)
			c.WantJSON(`"osmand/phone-1"`, `"lat":-35,"lon":-58.5`, want)
		}
	}
}

func TestUnitOfSpeed(t *testing.T) {
	c := devicetest.Open(t, Protocol())
	c.Options["speed"] = "mps"
	send(t, c, get(place+"&speed=10"))
	c.WantJSON(`"speed":36,`)
}

func TestJSONForm(t *testing.T) {
	c := devicetest.Open(t, Protocol())
	send(t, c, post("application/json; charset=utf-8", location))
	c.WantJSON(`"lat":-35,"lon":-58.5,"speed":18,"course":0,"valid":true`, wantTime,
		`"altitude":25,"battery_percent":79,"charging":true,"job":"7","odometer":1.5`)
	c.WantEvents("sos")
}

func TestAlarmWithoutPlace(t *testing.T) {
	c := devicetest.Open(t, Protocol())
	for _, r := range []*device.Request{
		get("id=phone-1&alarm=sos"),
		get("id=phone-1&alarm=sos"),
		get("id=phone-1&alarm=SOS&lat=91&lon=0"),
		post("application/json", `{"device_id":"phone-1","location":{"alarm":"sos","coords":{"latitude":"north"}}}`),
	} {
		c.Wait(time.Second)
		send(t, c, r)
		c.WantEvents("sos")
	}
	if len(c.Reports) != 0 || c.Absent[0].ID == c.Absent[1].ID {
		t.Errorf("want no place, and each SOS under an id of its own; got %+v and %+v", c.Reports, c.Absent)
	}
}

func TestRefusals(t *testing.T) {
	for r, want := range map[*device.Request]string{
		get("lat=1&lon=1"):                          "add the parameter id",
		get("id=a&lat=1"):                           "malformed",
		get("id=a&lat={0}&lon={1}"):                 "malformed",
		post("text/plain", "%zz"):                   "not a form",
		post("application/json", "{"):               "cannot be read",
		post("application/json", `{"location":{}}`): "add device_id",
	} {
		if _, err := devicetest.Open(t, Protocol()).Request(r); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gave %v, want %q", r, err, want)
		}
	}
}

func TestCommandWaitsForAStoredPosition(t *testing.T) {
	c := devicetest.Open(t, Protocol())
	send(t, c, get(place))
	_, first := c.Command(device.Message{Type: "command", Body: []byte("one")}, time.Minute)
	_, second := c.Command(device.Message{Type: "command", Body: []byte("two")}, time.Minute)
	_, located := c.Command(device.Message{Type: "locate"}, time.Minute)
	c.WantText(send(t, c, post("application/json", location)), "")
	c.Full = true
	c.WantText(send(t, c, get(place)), "")
	if first.Ends != 0 || located.Answer.Properties["lat"] != -35.0 {
		t.Fatalf("want the command waiting and the position; got %+v and %+v", first, located)
	}
	c.Full = false
	c.WantText(send(t, c, get(place)), "one")
	c.WantText(first.Answer.Body, "sent")
	c.Wait(time.Minute)
	c.WantText(send(t, c, get(place)), "")
	if second.Err == nil {
		t.Errorf("the second command has not expired: %+v", second)
	}
}

func FuzzRequest(f *testing.F) {
	f.Add(place+"&timestamp=1735787045&speed=1e308&alarm=sos,x&odometer=5", "text/plain")
	f.Add(location, "application/json")
	f.Fuzz(func(t *testing.T, body, contentType string) {
		c := devicetest.Open(t, Protocol())
		_, err := c.Request(post(contentType, body))
		if reported := c.CheckReports() != nil; reported != (err == nil) {
			t.Errorf("reported is %v, but the response is %v", reported, err)
		}
	})
}
