# Every setting of Mooring, at its default. Copy what you need to change, and
# name the file with --config. Flags and MOORING_* variables override it.
# docs/settings.md has the rules.

# Folder for the cluster key and the gateway's store.
data: mooring-data

# File that holds the cluster key, or several keys during a rotation. Empty means cluster.key in the data folder.
key-file: ""

# The cluster key itself, instead of a file. Pass it in MOORING_KEY, because other users can see flags.
key: ""

# The IP address to bind; 0.0.0.0 or :: for all.
host: 127.0.0.1

# The name or IP address that terminals are told to connect to. Empty means the value of host.
advertise: ""

# A second IP address of this machine. A login server needs it to tell all kinds of NAT apart.
alt-host: ""

# The public IP address of alt-host, if this machine is behind a one-to-one NAT.
alt-advertise: ""

# All balancers, as HOST[:PORT]. Login servers and gateways report to them. Empty means the balancer on host.
balancers: []

# Where login servers and commands reach the gateway, as HOST[:PORT], if its advertised address does not work from the internal network.
gateways: []

# The balancer, as HOST[:PORT]. Empty means the cluster on this machine.
server: ""

# The token to connect with. If empty, an admin token is made from the cluster key.
token: ""

# File that holds the token, instead of the setting token. A renewed token is saved there.
token-file: ""

# The name to connect as when no token is given. Empty means a temporary name, which leaves no mailbox behind.
as: ""

# How long a client command tries to connect; 0 for no limit.
connect-timeout: 10s

# The gateway's listeners for trackers and other terminals with a vendor's protocol; docs/devices.md describes them.
#   - protocol: ""  # jt808, gt06, h02, teltonika, queclink, osmand, traccar, kv, or one that this gateway was built with.
#     listen: ""  # IP:PORT to bind.
#     network: ""  # tcp or udp. Empty means tcp, on which a protocol such as osmand speaks HTTP.
#     tls: false  # Serve TLS, with the certificate that the other listeners have.
#     options: []  # The protocol's options for every device on this listener, each as KEY=VALUE.
#     allow: []  # The ids that may connect, with * as a wildcard. For kv, an id is an IP address.
#     networks: []  # The networks that may connect, such as 10.0.0.0/8. Empty means all.
#     zone: ""  # The zone of the devices' clocks, such as -03:00. Empty means +08:00 for jt808, and otherwise UTC.
#     idle: 0s  # Silence after which a device is closed. 0 means 10m, and for kv 24h.
#     timeout: 0s  # First wait for the answer to a command; later ones grow. 0 means 10s.
#     tries: 0  # Times that a command is sent before it fails; at most 8. 0 means 3.
devices: []

# Where a server answers /metrics, /healthz and /readyz, and a gateway serves the console.
http:
  # IP:PORT, a port on host, or an IP address alone. Without a port it is 7480, but 7481 for lbserver and 7482 for loginserver.
  listen: ""

# Logging, which goes to standard error.
log:
  # The lowest level to log: debug, info, warn or error.
  level: info
  # The format of log lines: text or json.
  format: text

# The first tier, which tells terminals where to log in.
balancer:
  # The balancer's port, for UDP and TCP; 0 picks a free one.
  port: 7400
  # A server that has not reported for this long gets no new terminals.
  silence: 4s
  # The most TCP connections at once; more are closed.
  max-connections: 1024

# The second tier: logins, heartbeats, NAT tests and STUN.
login:
  # The UDP port for logins, heartbeats and STUN; 0 picks a free one.
  port: 3478
  # The UDP port for NAT tests; 0 means the one after login.port.
  second-port: 0
  # The time between heartbeats that terminals are given.
  heartbeat: 16s
  # The slowest heartbeat allowed to a terminal that saves battery.
  max-heartbeat: 10m
  # A session ends when its heartbeat is overdue by this long.
  expiry: 15s
  # The most sessions; further terminals are sent to another server.
  max-sessions: 1000000
  # The most logins a second; the rest are dropped, and their terminals retry. Expired and revoked tokens share a tenth as many refusals.
  rate: 5000
  # The most STUN answers a second to one source; 0 turns STUN off.
  stun-rate: 50

# The third tier, which routes messages.
gateway:
  # TCP port for Agents.
  port: 7402
  # Speak TLS 1.3. Turn it off only on a trusted network, and then in every Agent too.
  tls: true
  # Largest message body, in bytes; at most 16MiB.
  max-body: 1MiB
  # Connections at once, of all protocols together; fewer if the limit on open files is lower.
  max-links: 1000000
  # New connections that each listener takes in a second, so that a fleet's return does not starve those already served.
  admit-rate: 2500
  # Time that a new connection has to prove its token.
  register-timeout: 10s
  # How often Agents ping. A connection that is silent, or takes no data, for three times this is closed.
  ping: 15s
  # Bytes of notifications that one client may have on their way to one destination.
  window: 262144
  # Bytes that may wait for one client before it loses topic messages and is too busy for requests.
  link-backlog: 32MiB
  # Bytes of notifications that may wait for all clients together; one client may take a quarter.
  total-backlog: 512MiB
  # Bytes that all connections together may hold as unread data, unfinished frames, open transactions and selectors; past it, those that hold most are closed.
  total-buffers: 1GiB
  # Bytes of all clients' sends that may await their receipts. Further ones wait, or are refused as busy if the store has stalled.
  total-pending: 256MiB
  # Keep idle connections in a poller, without a goroutine each. It needs epoll, and is always off elsewhere.
  park: true
  # Longest wait, on shutdown, for requests in flight.
  drain: 10s

# The gateway's queues, mailboxes and durable subscriptions.
queues:
  # Messages that one queue or mailbox may hold.
  max-messages: 2000000
  # Bytes that one queue or mailbox may hold.
  max-bytes: 4GiB
  # Messages that all queues together may hold; each takes up to 100 bytes of memory, or 180 with a delay or a time to live.
  total-messages: 10000000
  # Bytes that all queues together may hold.
  total-bytes: 32GiB
  # Queues and durable subscriptions that may exist; mailboxes and sessions do not count.
  max-queues: 100000
  # Topics that may have a retained value; each takes about 120 bytes of memory beside its name.
  max-retained: 2000000
  # Bytes that all retained values together may take.
  max-retained-bytes: 4GiB
  # The stored sessions of MQTT clients; docs/mqtt.md describes them.
  sessions:
    # Sessions that may be stored.
    max: 2000000
    # Messages that one session may hold.
    max-messages: 100000
    # Bytes that one session may hold.
    max-bytes: 256MiB
    # When a session is full, drop its oldest message rather than end the session.
    drop-oldest: false
  # What each token name may use. What it already has beyond that keeps working.
  quota:
    # Queues that its sends and subscriptions may make, temporary ones included.
    queues: 50000
    # Durable subscriptions that it may have. One with several topics or wildcards counts once for each. Its MQTT clients may have as many shared subscriptions.
    subscriptions: 10000
    # Messages that its consumers may hold; it gets more as it settles them. Its MQTT clients may have as many messages with QoS 2 unreleased.
    unacknowledged: 250000
    # Retained values that it may have been the last to send.
    retained: 1000000
    # Bytes that those may take.
    retained-bytes: 2GiB
    # Sessions that may be stored for its MQTT clients.
    sessions: 1000000
    # Subscriptions that those sessions may have together.
    session-subscriptions: 4000000
  # Free disk space, in bytes, below which sends are refused, so that acknowledgements still fit.
  disk-reserve: 256MiB
  # Waits before a rejected message comes again; the last repeats.
  redelivery: [1s, 2s, 5s, 15s, 1m]
  # Deliveries after which a failing message becomes a dead letter.
  tries: 10
  # How long a consumer that has lost its connection keeps its unacknowledged messages.
  grace: 15s
  # How long a resent message is recognised as such.
  resend-window: 24h
  # Slow bulk work down while any client sends only now and then, so that its messages are not delayed. Turn it off for the highest throughput.
  bulk-yields: true
  # Queues made at start-up, or given their own limits. The first that matches a queue counts.
  #   - name: ""  # queue:NAME, durable:OWNER:NAME or an Agent's name; with * it only sets limits. topic:NAME stands for that topic's durable subscriptions, unless they are declared by name.
  #     topic: ""  # For a durable subscription: the topic or the pattern that it keeps.
  #     selector: ""  # For a durable subscription: which messages it keeps.
  #     max-messages: 0  # Messages that it may hold.
  #     max-bytes: 0  # Bytes that it may hold.
  #     tries: 0  # Deliveries before a dead letter.
  #     drop-oldest: false  # When full, drop the oldest message rather than refuse the new one.
  #     dead-letters: ""  # The queue:NAME for its dead letters, which any token with a grant for it can read. Empty means queue:dead-letters.
  #     dead-letter-expired: false  # Make a dead letter of a message that expires, rather than drop it.
  #     webhook: ""  # For durable:mooring/webhook:NAME: the http or https address that its messages are posted to; docs/webhooks.md describes that.
  #     webhook-secret: ""  # Signs the posts. It is whsec_ and 24 to 64 random bytes in base64.
  #     webhook-secret-file: ""  # A file that holds the secret, in place of webhook-secret.
  #     webhook-timeout: 0s  # How long one post may take. 0 means 15s.
  #     webhook-concurrency: 0  # Posts that each gateway may have under way at once. 0 means 16.
  declare: []

# The registry of terminals, their history and the audit trail; docs/fleet.md describes them.
fleet:
  # Names that the registry may hold.
  max-registered: 1000000
  # Names that nobody has registered, beyond which those that have been offline longest are forgotten.
  max-unregistered: 1000000
  # How long a name that nobody has registered may be offline before it is forgotten, unless it holds mail; 0 for no limit.
  forget-after: 2160h
  # How long history is kept.
  history-age: 2160h
  # Bytes that history may take: half for positions, a quarter for the audit trail, and the rest for presence and events. 0 turns it off, and deletes what there is.
  history-bytes: 1GiB
  # Patterns of token names whose commands to terminals go into the audit trail, as those of admins and operators always do.
  audit: []
  # Keys of labels for each of whose values the metrics count the terminals, and those online.
  groups: [site]

# Areas whose edges raise an event when a tracker crosses them; docs/geofences.md describes them.
geofences:
  # A GeoJSON file of fences. The gateway applies changes to it while it runs. Empty means no fences.
  file: ""

# Joins several gateways into a cluster on NATS JetStream; docs/cluster.md describes it.
cluster:
  # The NATS servers, as HOST[:PORT] or tls://HOST[:PORT]. Empty means one gateway with its embedded store.
  nats: []
  # Starts the names of the cluster's subjects and streams, so that several clusters can share NATS.
  name: mooring
  # Logs over which the queues are spread. Fixed at the cluster's first start.
  partitions: 16
  # NATS servers that hold each log: 1, 3 or 5.
  replicas: 3
  # How long a gateway may be silent before the others take its partitions.
  lease: 5s
  # Bytes that JetStream can store on each NATS server. Sends are refused past half. 0 leaves only the account's limit.
  storage: 0
  # The NATS user.
  user: ""
  # That user's password or, without a user, a NATS token. Give it as MOORING_CLUSTER_PASSWORD.
  password: ""
  # A NATS .creds file, in place of user and password.
  credentials-file: ""
  # The certificate authority of the NATS servers' certificates, in PEM. It turns TLS on.
  ca-file: ""
  # The certificate that this gateway shows to NATS, in PEM.
  cert-file: ""
  # That certificate's private key, in PEM.
  cert-key-file: ""

# The key-value table that listeners with protocol kv serve.
kv:
  # Keys that the table may hold; each costs about 1.5 KiB of memory.
  max-keys: 100000

# The gateway's listener for STOMP clients; docs/stomp.md describes it.
stomp:
  # IP:PORT, or a port on host, for STOMP over TCP and WebSocket alike; 61613 is usual. Empty means no STOMP.
  listen: ""
  # Speak TLS. A token or a password is sent as it is, so turn it off only on a trusted network.
  tls: true
  # The web pages that may open a WebSocket, such as https://*.example.com. Empty means any that has a token.
  origins: []
  # How long a client may leave a frame unread before it is closed.
  stall: 10m

# The gateway's listener for ActiveMQ's Java clients; docs/java.md describes it.
openwire:
  # IP:PORT, or a port on host, for ActiveMQ's Java clients; 61616 is usual. Empty means no OpenWire.
  listen: ""
  # Speak TLS, for ssl: URLs. A token or a password is sent as it is, so turn it off only on a trusted network.
  tls: true

# The gateway's listener for MQTT clients; docs/mqtt.md describes it.
mqtt:
  # IP:PORT, or a port on host, for MQTT over TCP and WebSocket alike; 8883 is usual, or 1883 without TLS. Empty means no MQTT.
  listen: ""
  # Speak TLS. A token or a password is sent as it is, so turn it off only on a trusted network.
  tls: true
  # The web pages that may open a WebSocket, such as https://*.example.com. Empty means any that has a token.
  origins: []
  # How long a persistent session of 3.1.1 outlasts its connection, and the most that an MQTT 5 client can ask for.
  session-expiry: 720h
  # The keep-alive that an MQTT 5 client is told to use if it asks for a longer one, or for none. 0 leaves the choice to the client.
  max-keep-alive: 0s
  # How long a client may leave a packet unread before it is closed.
  stall: 10m

# The gateway's web console and JSON API for operators; docs/console.md describes them.
console:
  # Serve the console and its JSON API.
  enabled: true
  # IP:PORT, or a port on host, at which to serve the console and its API over TLS, instead of on http.listen.
  https: ""
  # Names by which browsers reach the console, in addition to advertise, certificate.names, localhost and any IP address.
  hosts: []
  # The URL of map tiles, with {z}, {x} and {y}. Empty means a plain grid of latitude and longitude.
  tiles: ""
  # The attribution that the map shows for its tiles.
  tiles-credit: ""

# The TLS certificate for MQTT, STOMP and Java clients, and for browsers. Agents always get the cluster's own certificate. The client- settings are for clients that log in with a certificate.
certificate:
  # Your own certificate chain, in PEM; a renewal is noticed within a minute. If empty, the cluster's certificate authority issues one.
  file: ""
  # The private key of that certificate, in PEM.
  key-file: ""
  # Host names and IP addresses to put in a certificate from the cluster's certificate authority, in addition to advertise, host and localhost.
  names: []
  # The authorities, in PEM, whose client certificates let MQTT, STOMP and Java clients in. The common name is the terminal's name. If empty, no client is asked for a certificate.
  client-ca: ""
  # What a client certificate may send to, unless its name has grants of its own; {name} stands for that name. If empty, only names with their own grants are let in.
  client-send: []
  # Likewise, the queues and topics that it may read.
  client-receive: []

# The timing of the login session, for client commands that log in.
terminal:
  # Asking the balancer for a login server; it never gives up.
  locating:
    # The wait before each try; the last repeats.
    waits: [0s, 2s, 4s, 4s, 8s]
    # The most tries.
    tries: 0
  # Asking the login server for a session.
  logging-in:
    # The wait before each try; the last repeats.
    waits: [0s, 2s, 4s, 4s, 8s]
    # The most tries.
    tries: 10
  # Probes that are answered from another port and address.
  detecting-firewall:
    # The wait before each try; the last repeats.
    waits: [0s, 500ms, 1s, 2s, 4s, 8s]
    # The most tries.
    tries: 5
  # Probes to another port and address.
  detecting-nat:
    # The wait before each try; the last repeats.
    waits: [0s, 2s, 4s, 4s, 8s]
    # The most tries.
    tries: 5
  # Repeats of an unanswered heartbeat; its waits start at the second try.
  heartbeating:
    # The wait before each try; the last repeats.
    waits: [1s, 2s, 4s]
    # The most tries.
    tries: 4
  # Time between heartbeats; 0 takes the login server's.
  heartbeat: 0s
  # The fastest heartbeat, for a NAT that forgets quickly.
  min-heartbeat: 2s
  # If set, slow down as far as this where the NAT allows, to save battery and data.
  max-heartbeat: 0s
  # Time between checks that the heartbeat still fits the path.
  recheck: 5m
  # UDP silence after which the balancer is asked for gateways over TCP.
  tcp-after: 1s
  # Waits are shortened at random by up to this share; negative for none.
  jitter: 0.2
