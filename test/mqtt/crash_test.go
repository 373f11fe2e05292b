package mqtt

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"syscall"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/mooring/mooring/internal/cluster"
	"github.com/mooring/mooring/internal/testkit/mqttrig"
	"github.com/mooring/mooring/internal/testkit/natsrig"
	"github.com/mooring/mooring/internal/testkit/rig"
	"github.com/mooring/mooring/internal/testkit/testbed"
)

const crashPartitions = 4

// A crashSite is one gateway, or a cluster of two, as real processes.
type crashSite struct {
	*testbed.Deployment
	gateways []*crashGateway
	signal   os.Signal
}

// A crashGateway has the same addresses when it is started again.
type crashGateway struct {
	*rig.Process
	mqtt, http string
}

// onEachCrashSite runs a test alone and in a cluster, each with SIGKILL and with SIGTERM.
func onEachCrashSite(t *testing.T, test func(*crashSite)) {
	if testing.Short() || runtime.GOOS == "windows" {
		t.Skip("builds the program, and sends it Unix signals")
	}
	t.Parallel()
	for how, signal := range map[string]os.Signal{"killed": os.Kill, "stopped": syscall.SIGTERM} {
		for where, count := range map[string]int{"alone": 1, "clustered": 2} {
			t.Run(where+" and "+how, func(t *testing.T) {
				t.Parallel()
				test(startCrashSite(t, count, signal))
			})
		}
	}
}

func startCrashSite(t *testing.T, count int, signal os.Signal) *crashSite {
	s := &crashSite{Deployment: testbed.New(t), signal: signal}
	flags := []string{
		"--queues.disk-reserve=1MiB", "--queues.grace=1s", "--mqtt.listen=0", "--mqtt.tls=false",
		"--balancer.port=0", "--login.port=0", "--gateway.port=0", "--http.listen=0",
	}
	if count > 1 {
		nats := natsrig.New(t, 1).Settings(crashPartitions).NATS[0]
		flags = append(flags, "--cluster.nats", nats, "--cluster.replicas=1", "--cluster.lease=2s", fmt.Sprint("--cluster.partitions=", crashPartitions))
	}
	for range count {
		p := s.Command("mooring", slices.Concat([]string{"up", "--host", rig.Loopback(), "--data", t.TempDir()}, flags)...)
		p.Log = s.Logs
		p.Start()
		gateway := &crashGateway{Process: p, mqtt: p.Ready["mqtt"], http: p.Ready["http"]}
		p.Args = append(p.Args, "--mqtt.listen", gateway.mqtt, "--http.listen", gateway.http) // The last of a repeated flag counts.
		s.gateways = append(s.gateways, gateway)
	}
	s.awaitBalance()
	return s
}

// awaitBalance waits until each gateway of a cluster owns its share of the partitions, so that a crash takes some with it.
func (s *crashSite) awaitBalance() {
	s.Helper()
	for _, gateway := range s.gateways {
		rig.Eventually(s, "the partitions are spread evenly", func() bool {
			return len(s.gateways) == 1 || rig.Metric(s, gateway.http, "mooring_partition_owned") == float64(crashPartitions/len(s.gateways))
		})
	}
}

func (s *crashSite) addresses() (all []string) {
	for _, gateway := range s.gateways {
		all = append(all, gateway.mqtt)
	}
	return all
}

func (s *crashSite) stop(gateway *crashGateway) {
	s.Helper()
	if status := gateway.Stop(s.signal); s.signal != os.Kill && status != 0 {
		s.Errorf("the gateway ended with the status %d", status)
	}
}

// connect logs a bare client in. It tries again while the gateway refuses it, as that does while a partition has no owner.
func (s *crashSite) connect(gateway *crashGateway, version byte, login *packets.Connect) (c *mqttrig.Client) {
	s.Helper()
	rig.Eventually(s, login.ClientID+" has logged in", func() bool {
		c = mqttrig.New(s, s.DialAddress(gateway.mqtt), version)
		err := c.TryConnect(login)
		if err != nil {
			c.Conn.Close()
		}
		return err == nil
	})
	return c
}

// nameInPartition returns a token name whose sessions a cluster keeps in the given partition.
func nameInPartition(prefix string, partition int) string {
	for n := 0; ; n++ {
		name := fmt.Sprint(prefix, "-", n)
		if cluster.PartitionOf(cluster.Settings{Partitions: crashPartitions}, name) == partition {
			return name
		}
	}
}

func TestACrashUnderLoadLosesAndDoublesNothing(t *testing.T) {
	onEachCrashSite(t, func(s *crashSite) {
		load := startCrashLoad(s)
		load.awaitProgress()
		if len(s.gateways) > 1 { // All clients start on the first gateway, so the second has only partitions to lose.
			before := load.subscriberConnections()
			restartUnderCrashLoad(s, load, s.gateways[1])
			if after := load.subscriberConnections(); after != before {
				s.Errorf("subscribers have reconnected %d times, although their gateway has stayed", after-before)
			}
		}

		rounds := 1
		if rig.IsLong() {
			rounds = 2
		}
		for round := range rounds {
			restartUnderCrashLoad(s, load, s.gateways[round%len(s.gateways)])
		}
		load.finish()
	})
}

func restartUnderCrashLoad(s *crashSite, load *crashLoad, gateway *crashGateway) {
	s.Helper()
	s.stop(gateway)
	if len(s.gateways) > 1 {
		load.awaitProgress() // The other gateway must do it all, because this one is still down.
	}
	gateway.Start()
	s.awaitBalance()
	load.awaitProgress()
}

func TestWhatWasStoredOutlastsACrash(t *testing.T) {
	onEachCrashSite(t, func(s *crashSite) {
		// With a session in each partition, the crash takes some of them from their owner, and some only from their connection.
		var checks []func(*crashGateway)
		for partition := range crashPartitions {
			version := []byte{mqttrig.V311, mqttrig.V5}[partition/2]
			name := nameInPartition("fleet", partition)
			checks = append(checks, leaveUnfinishedExchanges(s, version, name), leaveRetainedAndWill(s, version, name))
		}
		s.stop(s.gateways[0])
		if len(s.gateways) == 1 {
			s.gateways[0].Start()
		}
		for _, check := range checks {
			check(s.gateways[len(s.gateways)-1])
		}
	})
}

// leaveUnfinishedExchanges stops an exchange at each stage on the first gateway. It returns a function that completes them on any gateway.
func leaveUnfinishedExchanges(s *crashSite, version byte, name string) (check func(*crashGateway)) {
	token, topic := s.Token(testbed.Shared(name)), name+"/door"
	sender := s.connect(s.gateways[0], version, mqttrig.Resume("sender", token))
	hall := s.connect(s.gateways[0], version, mqttrig.Resume("hall", token))
	hall.Subscribe(topic+"/#", 2)
	sender.PublishText(topic, 1, "unacknowledged")
	sender.PublishText(topic, 2, "confirmed", "unconfirmed")
	unreleased := &packets.Publish{Topic: topic, QoS: 2, PacketID: 77, Payload: []byte("unreleased")}
	sender.Send(unreleased)
	mqttrig.Await[*packets.Pubrec](sender)
	sent := []*packets.Publish{hall.Receive(), hall.Receive(), hall.Receive(), hall.Receive()}
	confirmed := sent[1].PacketID
	hall.Send(&packets.Pubrec{PacketID: confirmed})
	mqttrig.Await[*packets.Pubrel](hall)

	return func(gateway *crashGateway) {
		sender := s.connect(gateway, version, mqttrig.Resume("sender", token))
		hall := s.connect(gateway, version, mqttrig.Resume("hall", token))
		if !sender.Connack.SessionPresent || !hall.Connack.SessionPresent {
			s.Fatalf("session present is %v for the sender, and %v for the subscriber", sender.Connack.SessionPresent, hall.Connack.SessionPresent)
		}
		if release := mqttrig.Await[*packets.Pubrel](hall); release.PacketID != confirmed {
			s.Errorf("PUBREL has the id %d, want %d", release.PacketID, confirmed)
		}
		hall.Send(&packets.Pubcomp{PacketID: confirmed})
		for _, before := range slices.Delete(sent, 1, 2) {
			if again := hall.Expect(string(before.Payload)); !again.Duplicate || again.PacketID != before.PacketID || again.QoS != before.QoS {
				s.Errorf("%v comes again as %v", before, again)
			}
		}
		unreleased.Duplicate = true
		sender.Publish(unreleased)
		sender.PublishText(topic, 2, "the next")
		hall.Expect("the next")
	}
}

// leaveRetainedAndWill leaves a retained message, and a client with a will on the first gateway. It returns a function that expects both on any gateway.
func leaveRetainedAndWill(s *crashSite, version byte, name string) (check func(*crashGateway)) {
	token := s.Token(testbed.Shared(name))
	watcher := s.connect(s.gateways[0], version, mqttrig.Resume("watcher", token))
	watcher.Subscribe("$share/watchers/"+name+"/will", 1)
	watcher.Disconnect()

	login := mqttrig.Login("lamp", token)
	login.WillFlag = true
	login.WillQOS = 1
	login.WillTopic = name + "/will"
	login.WillMessage = []byte("gone")
	login.WillProperties = new(packets.Properties)
	s.connect(s.gateways[0], version, login).Publish(&packets.Publish{Topic: name + "/lamp/state", QoS: 1, Retain: true, Payload: []byte("on")})

	return func(gateway *crashGateway) {
		watcher := s.connect(gateway, version, mqttrig.Resume("watcher", token))
		watcher.Expect("gone")
		watcher.Subscribe(name+"/lamp/+", 1)
		if m := watcher.Expect("on"); !m.Retain {
			s.Errorf("the retained message comes as %v", m)
		}
	}
}
