package activemq

import (
	"strings"
	"testing"
)

func TestURLs(t *testing.T) {
	for url, want := range map[string]string{
		"tcp://old:1234": "old:1234",
		"tcp://old/":     "old:61616",
		"ssl://old":      "old:61617",
		"ssl://[::1]:9":  "[::1]:9",
	} {
		source, err := ParseURL(url)
		if err != nil || source.Address != want || (source.TLS != nil) != strings.HasPrefix(url, "ssl:") {
			t.Errorf("%s gives %+v, %v; want %s", url, source, err, want)
		}
	}
}

func TestABadURLGetsARemedyAndIsNotQuoted(t *testing.T) {
	for url, remedy := range map[string]string{
		"old:61616":                       "write tcp://HOST:PORT",
		"http://old":                      "write tcp://HOST:PORT",
		"tcp://":                          "write tcp://HOST:PORT",
		"tcp://admin:secret%zz@old":       "write tcp://HOST:PORT",
		"tcp://admin:secret@old":          "--password-file",
		"tcp://old?jms.password=secret":   "end it after the port",
		"tcp://old:70000":                 "1 to 65535",
		"failover:(tcp://a,tcp://secret)": "URL of one",
	} {
		_, err := ParseURL(url)
		if err == nil || !strings.Contains(err.Error(), remedy) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s gives %v, want %q", url, err, remedy)
		}
	}
}

func TestOnlyOneQueueCanBeNamed(t *testing.T) {
	for queue, valid := range map[string]bool{
		"orders": true, "a.b c": true, "a*b": true,
		"": false, " a": false, "a,b": false, "a?consumer.exclusive=false": false, "a.*.b": false, "a.>": false, ">": false,
	} {
		if err := CheckQueue(queue); (err == nil) != valid {
			t.Errorf("%q gives %v", queue, err)
		}
	}
}

func TestAQueueBecomesOnlyTheQueueOfItsOwnName(t *testing.T) {
	for queue, want := range map[string]string{
		"orders": "queue:orders", "ActiveMQ.DLQ": "queue:ActiveMQ.DLQ", "topic:x": "queue:topic:x",
		"mooring://door-7": "", "topic://alarms": "", "queue://other": "", "temp-queue://x": "", "app/~00000000000000a1/3": "",
		"dead-letters": "", "a*b": "", "a\nb": "", strings.Repeat("n", 129): "",
	} {
		if got, err := destinationOf(queue); got != want || (err == nil) != (want != "") {
			t.Errorf("%q gives %q, %v; want %q", queue, got, err, want)
		}
	}
}
