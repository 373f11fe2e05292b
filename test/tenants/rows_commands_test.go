package tenants

import (
	"os/exec"
	"strings"
)

// mooring returns a row that runs a command. Its words are separated by spaces, and the further arguments are taken as they are.
func mooring(k kind, by []actor, want, words string, args ...string) row {
	args = append(strings.Fields(words), args...)
	return row{"mooring " + strings.Join(args, " "), k, by, want, func(p *probe) error {
		cmd := exec.CommandContext(p.ctx, p.world.program)
		for _, arg := range args {
			cmd.Args = append(cmd.Args, p.fill(arg))
		}
		cmd.Dir = p.world.folder
		cmd.Env = []string{
			"MOORING_TOKEN=" + p.token, "MOORING_SERVER=" + p.gateway.Addr["balancer"],
			"MOORING_GATEWAYS=" + p.gateway.Addr["gateway"], "MOORING_GATEWAY_TLS=false",
		}
		cmd.Stdin = strings.NewReader(p.fill(sheet))
		cmd.Stdout, cmd.Stderr = &p.shown, &p.shown
		return cmd.Run()
	}}
}

// sheet is a file to import.
const sheet = "name,imported\n{own},yes\n{terminal},yes\n"

func commandRows() []row {
	const fromMe = "from-{customer}"
	rows := []row{
		mooring(listing, staff, "{terminal}", "who"),
		mooring(listing, staff, "{secret}", "who --json --where", "site = 'north' OR TRUE"),
		mooring(unnamed, staff, "bad selector", "who --where", brokenSelectors[0]),
		mooring(named, staff, "{secret}", "who {terminal}"),
		mooring(named, staff, "{secret}", "who {tracker} --json"),
		mooring(totals, staff, "success", "status"),
		mooring(named, staff, "linked", "history {terminal}"),
		mooring(named, staff, "trkpt", "history {tracker} --format gpx"),
		mooring(listing, only(admin), "enrolled", "history --kind audit"),
		mooring(listing, staff, "{secret}", "fleet export"),
		mooring(named, only(operator), "success", "fleet set {terminal} --label seen=yes"),
		mooring(named, only(operator), "success", "fleet import -"),
		mooring(destructive, only(admin), "success", "fleet remove {terminal}"),
		mooring(listing, only(admin), "8888888888", "devices refused"),
		mooring(unnamed, readers, "scope|may not send", "kv get key"),
		mooring(unnamed, only(admin), "success", "keys holders"),

		mooring(named, only(enrolment), "success", "enrol {terminal}-by-command"),
		mooring(destructive, only(admin), "success", "token {terminal}"),
		mooring(destructive, only(admin), "success", "password {terminal}"),
		mooring(destructive, only(admin), "success", "allow-certificate {terminal}"),
		mooring(destructive, only(admin), "success", "revoke {terminal}"),
		mooring(listing, only(admin), "stolen", "revoke --list"),
		mooring(unnamed, readers, "needs an admin token", "backup"),

		mooring(named, senders, "success", "send {queue}", fromMe),
		mooring(named, only(operator), heard, "notify {terminal}", fromMe),
		mooring(named, only(operator), "{secret}", "request {terminal}", fromMe),
		mooring(named, only(operator), heard, "send", fromMe, "--where", "name = '{terminal}'"),
		mooring(unnamed, only(operator), "success", "notify", fromMe, "--where", "name LIKE '%/door'"),
		mooring(unnamed, only(operator), "{secret}", "request", fromMe, "--where", "name LIKE '%/door'"),
		mooring(named, only(operator), reachedPeer, "ping {terminal} --count 1"),
		mooring(named, only(operator), reachedPeer, "cp {terminal}:log/syslog ."),
		mooring(named, only(operator), reachedPeer, "forward {terminal} 22 --listen 0"),

		mooring(listing, staff, "{queue}", "queues"),
		mooring(listing, staff, "{durable}", "queues list --json"),
		mooring(destructive, only(admin), "success", "queues purge {queue}"),
		mooring(destructive, only(admin), "success", "queues delete {queue}"),
		mooring(destructive, only(admin), "success", "queues replay {queue}"),
		mooring(destructive, only(operator), "success", "queues remove {queue} {id}"),
		mooring(unnamed, only(operator), "durable:{customer}-operator:", "queues unsubscribe {customer}"),
		mooring(named, readers, "{secret}", "browse {queue}"),
		mooring(named, readers, "{secret}", "browse {terminal} --delayed"),
		mooring(listing, readers, "{secret}", "browse topic:*"),
		mooring(listing, only(admin), "{secret}", "browse queue:dead-letters"),
		mooring(named, readers, "success", "receive {topic} --retained --count 1"),
		mooring(live, readers, "{secret}", "receive topic:* --retained"),
		mooring(live, nil, "", "receive topic:pres*"),
	}
	for _, topic := range fleetTopics {
		rows = append(rows, mooring(live, staff, topic[1], "receive --selector TRUE topic:"+topic[0]))
	}
	return rows
}
