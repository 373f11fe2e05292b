openapi: 3.1.0
info:
  title: Mooring
  version: "1"
  description: >-
    The JSON API of a Mooring gateway. A viewer's token reads. An operator's also sends messages, disconnects terminals and
    edits labels. An admin's does everything. A token's scope limits all that it sees and does. An unknown or repeated query
    parameter is an error, and so is an unknown field in a body.
security: [{token: []}]

paths:
  /api/session:
    post:
      operationId: signIn
      summary: Trade the ticket of a sign-in link, or else the bearer token, for a token that expires within 12 hours
      security: [{}, {token: []}]
      requestBody:
        content: {application/json: {schema: {type: object, properties: {ticket: {type: string}}}}}
      responses:
        "200": {description: The session, content: {application/json: {schema: {$ref: "#/components/schemas/Session"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/openapi.json:
    get:
      operationId: describe
      summary: This description
      security: []
      responses:
        "200": {description: An OpenAPI document, content: {application/json: {schema: {type: object}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/overview:
    get:
      operationId: overview
      summary: The fleet's totals and, for a token without a scope, the servers and their rates
      parameters:
        - {name: since, in: query, description: Only the samples after the one with this time, schema: {type: integer}}
      responses:
        "200": {description: The overview, content: {application/json: {schema: {$ref: "#/components/schemas/Overview"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/positions:
    get:
      operationId: listPositions
      summary: The last known position of each tracker, online or not
      parameters:
        - {name: since, in: query, description: "The previous cursor, to get only the changes", schema: {type: integer}}
      responses:
        "200": {description: The positions, content: {application/json: {schema: {$ref: "#/components/schemas/Positions"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/events:
    get:
      operationId: streamEvents
      summary: Presence, positions and alarms as they happen
      parameters:
        - name: topics
          in: query
          explode: false
          schema: {type: array, items: {type: string, enum: [presence, positions, events]}, default: [presence]}
      responses:
        "200":
          description: >-
            Server-sent events. The first is "ready". Each "presence", "positions" or "events" event has the JSON body of a
            message on that topic. The last is "error", with an Error that says why the stream ends.
          content: {text/event-stream: {schema: {type: string}}}
        default: {$ref: "#/components/responses/Error"}

  /api/fleet:
    get:
      operationId: listFleet
      summary: One page of terminals
      parameters:
        - $ref: "#/components/parameters/search"
        - $ref: "#/components/parameters/online"
        - $ref: "#/components/parameters/nat"
        - $ref: "#/components/parameters/where"
        - $ref: "#/components/parameters/sort"
        - $ref: "#/components/parameters/descending"
        - $ref: "#/components/parameters/limit"
        - {name: after, in: query, description: The field next of the previous page, schema: {type: string}}
      responses:
        "200": {description: The page, content: {application/json: {schema: {$ref: "#/components/schemas/FleetPage"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/terminal:
    get:
      operationId: showTerminal
      summary: One terminal, with the verdict on its NAT and its recent events
      parameters: [$ref: "#/components/parameters/name"]
      responses:
        "200": {description: The terminal, content: {application/json: {schema: {$ref: "#/components/schemas/TerminalDetails"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/retained:
    get:
      operationId: listRetained
      summary: A terminal's retained values, which are those of topic:NAME/*, and its desired settings
      parameters: [$ref: "#/components/parameters/name"]
      responses:
        "200": {description: The first 50 values, content: {application/json: {schema: {$ref: "#/components/schemas/Retained"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/history:
    get:
      operationId: listHistory
      summary: A name's history, the latest record first
      parameters:
        - $ref: "#/components/parameters/name"
        - name: kind
          in: query
          description: By default, all kinds
          explode: false
          schema: {type: array, items: {$ref: "#/components/schemas/HistoryKind"}}
        - $ref: "#/components/parameters/since"
        - $ref: "#/components/parameters/until"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/cursor"
        - {name: format, in: query, description: A file has no pages. GPX needs kind=position., schema: {type: string, enum: [json, csv, gpx]}}
      responses:
        "200":
          description: One page as JSON, or all records as a file
          content:
            application/json: {schema: {$ref: "#/components/schemas/HistoryPage"}}
            text/csv: {schema: {type: string}}
            application/gpx+xml: {schema: {type: string}}
        default: {$ref: "#/components/responses/Error"}
  /api/audit:
    get:
      operationId: listAudit
      summary: The audit trail, the latest record first
      parameters:
        - {name: name, in: query, description: "A terminal, a queue or a topic. A token with a scope must give one.", schema: {type: string}}
        - $ref: "#/components/parameters/since"
        - $ref: "#/components/parameters/until"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/cursor"
        - {name: format, in: query, description: A file has no pages., schema: {type: string, enum: [json, csv]}}
      responses:
        "200":
          description: One page as JSON, or all records as a file
          content:
            application/json: {schema: {$ref: "#/components/schemas/HistoryPage"}}
            text/csv: {schema: {type: string}}
        default: {$ref: "#/components/responses/Error"}
  /api/export:
    get:
      operationId: exportFleet
      summary: All terminals that match, with their labels, as CSV
      parameters:
        - $ref: "#/components/parameters/search"
        - $ref: "#/components/parameters/online"
        - $ref: "#/components/parameters/nat"
        - $ref: "#/components/parameters/where"
        - $ref: "#/components/parameters/sort"
        - $ref: "#/components/parameters/descending"
      responses:
        "200": {description: The file, content: {text/csv: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/import:
    post:
      operationId: importFleet
      summary: Register the names and labels of a CSV file, all or none (operator)
      requestBody: {required: true, content: {text/csv: {schema: {type: string}}}}
      responses:
        "200": {$ref: "#/components/responses/Registered"}
        default: {$ref: "#/components/responses/Error"}
  /api/register:
    post:
      operationId: register
      summary: Register names, and change their labels (operator)
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Registration"}}}}
      responses:
        "200": {$ref: "#/components/responses/Registered"}
        default: {$ref: "#/components/responses/Error"}
  /api/unregister:
    post:
      operationId: unregister
      summary: Revoke a terminal, and delete its labels, mailbox, presence and history (admin)
      requestBody: {$ref: "#/components/requestBodies/Name"}
      responses:
        "200":
          description: How many messages were deleted with it
          content: {application/json: {schema: {type: object, properties: {messages: {type: integer}}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/disconnect:
    post:
      operationId: disconnect
      summary: Close a terminal's connection to its gateway (operator)
      requestBody: {$ref: "#/components/requestBodies/Name"}
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /api/acknowledge:
    post:
      operationId: acknowledgeSOS
      summary: Close a tracker's open SOS (operator)
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [name]
              properties:
                name: {type: string}
                sos: {$ref: "#/components/schemas/Time", description: "The tracker's sos that was seen, so that a later one stays open"}
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /api/refused:
    get:
      operationId: listRefused
      summary: The devices that the gateways have refused since they started, the latest first (admin)
      parameters:
        - $ref: "#/components/parameters/search"
        - $ref: "#/components/parameters/limit"
      responses:
        "200":
          description: The latest that match, and how many match
          content:
            application/json:
              schema:
                type: object
                properties:
                  refused: {type: array, items: {$ref: "#/components/schemas/Refusal"}}
                  matching: {type: integer}
        default: {$ref: "#/components/responses/Error"}

  /api/token:
    post:
      operationId: issueToken
      summary: Issue a token (admin)
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/TokenOptions"}}}}
      responses:
        "200":
          description: The token
          content: {application/json: {schema: {type: object, properties: {name: {type: string}, token: {type: string}}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/password:
    post:
      operationId: issuePassword
      summary: Issue a short password for MQTT, STOMP and OpenWire (admin)
      requestBody: {$ref: "#/components/requestBodies/Grants"}
      responses:
        "200":
          description: The password, which cannot be shown again
          content: {application/json: {schema: {type: object, properties: {name: {type: string}, password: {type: string}}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/certificate:
    post:
      operationId: allowCertificate
      summary: Set the grants of the clients whose certificate has this common name (admin)
      requestBody: {$ref: "#/components/requestBodies/Grants"}
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /api/revoke:
    post:
      operationId: revoke
      summary: Revoke all credentials that a name has been issued so far (admin)
      requestBody: {$ref: "#/components/requestBodies/Name"}
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}

  /api/send:
    post:
      operationId: send
      summary: Store a persistent message or a retained value (operator)
      requestBody: {$ref: "#/components/requestBodies/Message"}
      responses:
        "200": {description: The message is stored, content: {application/json: {schema: {type: object, properties: {id: {type: string}}}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/notify:
    post:
      operationId: notify
      summary: Send a notification, whether or not anyone receives it (operator)
      requestBody: {$ref: "#/components/requestBodies/Message"}
      responses:
        "200": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /api/request:
    post:
      operationId: request
      summary: Send a request, and wait for the reply (operator)
      requestBody: {$ref: "#/components/requestBodies/Message"}
      responses:
        "200": {description: The reply, content: {application/json: {schema: {$ref: "#/components/schemas/Message"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/command:
    post:
      operationId: commandMany
      summary: Give one message to each terminal of a selector or a list (operator)
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Command"}}}}
      responses:
        "200":
          description: >-
            The tally, also if some terminals failed. With progress, server-sent events instead: "progress" with done and
            total, and then "tally".
          content:
            application/json: {schema: {$ref: "#/components/schemas/Tally"}}
            text/event-stream: {schema: {type: string}}
        default: {$ref: "#/components/responses/Error"}

  /api/queues:
    get:
      operationId: listQueues
      summary: One page of queues, durable subscriptions and mailboxes, by name
      parameters:
        - {name: search, in: query, description: "Part of the name, in any letter case", schema: {type: string}}
        - {name: name, in: query, description: Only this queue, schema: {type: string}}
        - {name: after, in: query, description: The last name of the previous page, schema: {type: string}}
        - $ref: "#/components/parameters/limit"
      responses:
        "200": {description: The page, content: {application/json: {schema: {$ref: "#/components/schemas/QueuePage"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/browse:
    get:
      operationId: browse
      summary: One page of a queue's messages, or of the retained values of a topic or a pattern
      parameters:
        - {name: queue, in: query, required: true, schema: {type: string}}
        - {name: selector, in: query, schema: {type: string}}
        - {name: delayed, in: query, description: Only the messages whose delay has yet to pass, schema: {type: boolean}}
        - {name: offset, in: query, schema: {type: integer, minimum: 0, maximum: 100000}}
        - $ref: "#/components/parameters/limit"
      responses:
        "200": {description: The page, content: {application/json: {schema: {$ref: "#/components/schemas/MessagePage"}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/purge:
    post:
      operationId: purge
      summary: Delete a queue's messages, or the retained values of a topic or a pattern (admin)
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [queue], properties: {queue: {type: string}}}}}
      responses:
        "200": {$ref: "#/components/responses/Count"}
        default: {$ref: "#/components/responses/Error"}
  /api/remove:
    post:
      operationId: removeMessage
      summary: Delete one message from a queue (admin, or its sender)
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [queue, id], properties: {queue: {type: string}, id: {type: string}}}}}
      responses:
        "200": {$ref: "#/components/responses/Count"}
        default: {$ref: "#/components/responses/Error"}
  /api/replay:
    post:
      operationId: replay
      summary: Move dead letters back to their queues (admin)
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                selector: {type: string}
                origin: {type: string, description: Only this queue's dead letters}
                from: {type: string, description: A declared dead-letter queue}
      responses:
        "200": {$ref: "#/components/responses/Count"}
        default: {$ref: "#/components/responses/Error"}

components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: "From `mooring token NAME` with --admin or --role"}

  parameters:
    name: {name: name, in: query, required: true, schema: {type: string}}
    limit: {name: limit, in: query, description: The most items on the page, schema: {type: integer, minimum: 1, maximum: 500, default: 50}}
    search: {name: search, in: query, description: "Part of the name or of an address, in any letter case", schema: {type: string}}
    online: {name: online, in: query, schema: {type: boolean}}
    nat: {name: kind, in: query, description: The kind of NAT, schema: {type: string}}
    where: {name: where, in: query, description: A selector on labels and state, schema: {type: string}, example: site = 'north' AND NOT online}
    sort: {name: sort, in: query, description: A label's key or a field of the state, schema: {type: string, default: name}}
    descending: {name: descending, in: query, schema: {type: boolean}}
    since: {name: since, in: query, description: Only records from this time on, schema: {type: string, format: date-time}}
    until: {name: until, in: query, description: Only records before this time, schema: {type: string, format: date-time}}
    cursor: {name: cursor, in: query, description: The cursor of the previous page, schema: {type: string}}

  requestBodies:
    Name: {required: true, content: {application/json: {schema: {type: object, required: [name], properties: {name: {type: string}}}}}}
    Grants: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Grants"}}}}
    Message:
      required: true
      content:
        application/json:
          schema:
            allOf: [$ref: "#/components/schemas/MessageFields"]
            type: object
            required: [to]
            properties:
              to: {type: string, description: "A client's name, queue:NAME or topic:NAME"}

  responses:
    Error: {description: The call failed, content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}}
    Done: {description: An empty object, content: {application/json: {schema: {type: object, properties: {}}}}}
    Count:
      description: How many messages were affected
      content: {application/json: {schema: {type: object, properties: {count: {type: integer}}}}}
    Registered:
      description: How many names were given, and how many of them are new to the registry
      content: {application/json: {schema: {type: object, properties: {count: {type: integer}, created: {type: integer}}}}}

  schemas:
    Time: {type: string, format: date-time}
    Duration: {type: string, examples: [500ms, 30s, 2h]}
    Strings: {type: array, items: {type: string}}
    Counts: {type: object, additionalProperties: {type: integer}}
    Labels: {type: object, additionalProperties: {type: string}}
    Properties: {type: object, additionalProperties: {type: [string, number, boolean, "null"]}}
    HistoryKind: {type: string, enum: [presence, position, event, audit]}
    ErrorCode:
      type: string
      enum: [invalid, selector, refused, forbidden, origin, host, nobody, no_route, queue_full, too_large, busy, behind, handler, left,
             unavailable, timeout, disk_full]
    Error:
      type: object
      required: [code, error]
      properties:
        code: {$ref: "#/components/schemas/ErrorCode"}
        error: {type: string, description: The cause and the remedy}
        column: {type: integer, description: "Of a mistake in a selector, in characters from 1"}

    Session:
      type: object
      properties:
        token: {type: string}
        name: {type: string}
        role: {type: string, enum: [admin, operator, viewer]}
        scope: {$ref: "#/components/schemas/Strings"}
        expires: {$ref: "#/components/schemas/Time"}
    Grants:
      type: object
      required: [name]
      properties:
        name: {type: string}
        send: {$ref: "#/components/schemas/Strings", description: "Patterns of destinations, in which {name} is the holder. None means all."}
        receive: {$ref: "#/components/schemas/Strings", description: Likewise for the queues and topics that the holder may read}
        ttl: {$ref: "#/components/schemas/Duration", description: How long it is valid. None means for ever.}
        shared: {type: boolean, description: Many processes may use it at once.}
    TokenOptions:
      allOf: [$ref: "#/components/schemas/Grants"]
      type: object
      properties:
        renew: {type: boolean, description: A connected Agent renews it halfway through each ttl.}
        admin: {type: boolean}
        bridge: {type: boolean, description: "It may report positions of the trackers whose names are its own, a slash, and an id."}
        role: {type: string, enum: [viewer, operator]}
        scope: {$ref: "#/components/schemas/Strings", description: Patterns of the names to which the role is limited}
        enrol: {$ref: "#/components/schemas/Strings", description: It is an enrolment token for the names that match these patterns.}
        enrol_limit: {type: integer, description: How many names it may enrol}
        enrol_ttl: {$ref: "#/components/schemas/Duration", description: The ttl of the enrolled tokens}

    Rates:
      type: object
      description: Events a second
      properties:
        logins: {type: number}
        heartbeats: {type: number}
        retries: {type: number}
        messages: {type: number}
        requests: {type: number}
    Overview:
      type: object
      properties:
        known: {type: integer}
        online: {type: integer}
        registered: {type: integer}
        devices: {type: integer, description: How many of the known names are those of trackers and other devices}
        kinds: {$ref: "#/components/schemas/Counts", description: How many are online behind each kind of NAT}
        servers:
          type: array
          items:
            type: object
            properties:
              role: {type: string}
              address: {type: string}
              load: {type: integer}
              rates: {$ref: "#/components/schemas/Rates"}
        samples:
          type: array
          items:
            allOf: [$ref: "#/components/schemas/Rates"]
            type: object
            properties:
              time: {type: integer, description: Unix milliseconds}
    Fix:
      type: object
      properties:
        lat: {type: number}
        lon: {type: number}
        speed: {type: number, description: In km/h}
        course: {type: integer}
        valid: {type: boolean}
        alarm: {type: integer, description: The protocol's own code or bits}
        alarms: {$ref: "#/components/schemas/Strings", description: "The names of its alarms, such as sos"}
        ignition: {type: boolean, description: Absent if the tracker did not say}
    Place:
      allOf: [$ref: "#/components/schemas/Fix"]
      type: object
      properties:
        time: {$ref: "#/components/schemas/Time", description: By the tracker's clock}
    LastPlace:
      allOf: [$ref: "#/components/schemas/Place"]
      type: object
      properties:
        received: {$ref: "#/components/schemas/Time"}
        details: {$ref: "#/components/schemas/Readings"}
    Readings: {type: object, additionalProperties: {description: Any value}}
    Tracker:
      type: object
      properties:
        readings: {$ref: "#/components/schemas/Readings", description: The latest value of each reading in frames without a place}
        ignition: {type: boolean, description: From the latest frame that said}
        fences: {$ref: "#/components/schemas/Strings", description: The geofences that it is in}
        unknown: {$ref: "#/components/schemas/Strings", description: The latest types of frame and parts of frames that were not understood}
        sos: {$ref: "#/components/schemas/Time", description: When it last raised an SOS}
        sos_open: {type: boolean, description: Nobody has acknowledged that SOS.}
    Refusal:
      type: object
      properties:
        protocol: {type: string}
        id: {type: string, description: Empty if its address was refused before it could give one}
        name: {type: string, description: The name to register in order to allow it}
        registered: {type: boolean}
        address: {type: string}
        why: {type: string}
        count: {type: integer}
        last: {$ref: "#/components/schemas/Time"}
    Positions:
      type: object
      properties:
        positions:
          type: array
          items:
            allOf: [$ref: "#/components/schemas/Fix"]
            type: object
            properties:
              terminal: {type: string}
              time: {type: integer, description: "Unix milliseconds, by the tracker's clock"}
              received: {type: integer, description: Unix milliseconds}
        cursor: {type: integer}
        full: {type: boolean, description: Some vehicles are left out.}
        tiles: {type: string}
        tiles_credit: {type: string}

    Terminal:
      type: object
      properties:
        name: {type: string}
        client_id: {type: string}
        online: {type: boolean}
        reachable: {type: boolean, description: It has a connection to a gateway.}
        registered: {type: boolean}
        labels: {$ref: "#/components/schemas/Labels"}
        public: {type: string}
        kind: {type: string, description: The kind of NAT}
        key: {type: string}
        session:
          type: object
          properties:
            server: {type: string}
            since: {$ref: "#/components/schemas/Time"}
            rtt_ms: {type: number}
            mapping: {type: string}
            filtering: {type: string}
        link:
          type: object
          properties:
            from: {type: string}
            since: {$ref: "#/components/schemas/Time"}
        last_seen: {$ref: "#/components/schemas/Time"}
        left: {type: string, description: Why it last went offline}
        refusal: {type: string}
        refused_at: {$ref: "#/components/schemas/Time"}
        device: {type: boolean, description: "It is a tracker or another device, which has no token."}
        position: {$ref: "#/components/schemas/LastPlace"}
        tracker: {$ref: "#/components/schemas/Tracker"}
    TerminalDetails:
      allOf: [$ref: "#/components/schemas/Terminal"]
      type: object
      properties:
        verdict: {type: string}
        tiles: {type: string, description: "Of a device: the background for its map"}
        tiles_credit: {type: string}
        events:
          type: array
          items:
            type: object
            properties:
              time: {$ref: "#/components/schemas/Time"}
              type: {type: string}
              detail: {type: string}
    FleetPage:
      type: object
      properties:
        terminals: {type: array, items: {$ref: "#/components/schemas/Terminal"}}
        matching: {type: integer}
        more: {type: boolean}
        next: {type: string, description: The parameter after for the next page}
    Registration:
      type: object
      description: It has either name or names.
      properties:
        name: {type: string}
        names: {$ref: "#/components/schemas/Strings"}
        labels: {$ref: "#/components/schemas/Labels", description: An empty value removes a label. Labels that are not given stay.}
    HistoryRecord:
      type: object
      properties:
        name: {type: string}
        kind: {$ref: "#/components/schemas/HistoryKind"}
        time: {$ref: "#/components/schemas/Time"}
        type: {type: string}
        detail: {type: string}
        actor: {type: string, description: The name of the token that did it}
        repeats: {type: integer, description: How many more times the same was done right after}
        position: {$ref: "#/components/schemas/Place"}
    HistoryPage:
      type: object
      properties:
        records: {type: array, items: {$ref: "#/components/schemas/HistoryRecord"}}
        more: {type: boolean}
        cursor: {type: string}

    MessageFields:
      type: object
      properties:
        type: {type: string}
        body: {type: string}
        body_base64: {type: string, contentEncoding: base64}
        properties: {$ref: "#/components/schemas/Properties"}
        correlation_id: {type: string}
        reply_to: {type: string}
        group: {type: string}
        priority: {type: integer, minimum: 0, maximum: 9}
        ttl: {$ref: "#/components/schemas/Duration"}
        delay: {$ref: "#/components/schemas/Duration"}
        transient: {type: boolean}
        retain: {type: boolean}
        timeout: {$ref: "#/components/schemas/Duration", description: "For each destination; 10s by default"}
    Command:
      allOf: [$ref: "#/components/schemas/MessageFields"]
      type: object
      description: It has either where or names.
      properties:
        where: {type: string, description: A selector on labels and state}
        names: {$ref: "#/components/schemas/Strings"}
        delivery: {type: string, enum: [request, send, notify], default: request}
        concurrency: {type: integer, minimum: 1, maximum: 1024, default: 64}
        progress: {type: boolean, description: Answer with server-sent events.}
    Tally:
      type: object
      properties:
        selected: {type: integer}
        succeeded: {type: integer}
        failed: {type: integer}
        causes: {$ref: "#/components/schemas/Counts", description: How many failed with each error code}
        failures:
          type: array
          items:
            type: object
            properties:
              name: {type: string}
              code: {$ref: "#/components/schemas/ErrorCode"}
              error: {type: string}
        replies:
          type: array
          items:
            type: object
            properties:
              name: {type: string}
              message: {$ref: "#/components/schemas/Message"}
        truncated: {type: boolean, description: Some failures or replies are left out. The counts are complete.}
    Message:
      type: object
      properties:
        id: {type: string}
        from: {type: string}
        to: {type: string}
        type: {type: string}
        body: {type: string}
        body_base64: {type: string, contentEncoding: base64}
        body_kind: {type: string, enum: [map, stream, protobuf, java-object]}
        value: {description: "A map or stream body, decoded"}
        properties: {$ref: "#/components/schemas/Properties"}
        property_types: {type: object, additionalProperties: {type: string}}
        user_properties: {type: array, items: {$ref: "#/components/schemas/Strings"}}
        request: {type: boolean}
        correlation_id: {type: string}
        reply_to: {type: string}
        group: {type: string}
        priority: {type: integer}
        time: {$ref: "#/components/schemas/Time"}
        expires: {$ref: "#/components/schemas/Time"}
        due: {$ref: "#/components/schemas/Time"}
        redelivered: {type: boolean}
        deliveries: {type: integer}
        transient: {type: boolean}
        retained: {type: boolean}
        origin: {type: string}
        missed: {type: integer}
        sender_id: {type: string}
        sender_time: {$ref: "#/components/schemas/Time"}
        dead_letter:
          type: object
          properties:
            cause: {type: string}
            reason: {type: string}
            deliveries: {type: integer}
            time: {$ref: "#/components/schemas/Time"}
    MessagePage:
      type: object
      properties:
        messages: {type: array, items: {$ref: "#/components/schemas/Message"}}
        more: {type: boolean}
    Retained:
      allOf: [$ref: "#/components/schemas/MessagePage"]
      type: object
      properties:
        desired_topic: {type: string, description: "Send a retained value to this topic to change the desired settings."}
        desired: {$ref: "#/components/schemas/Message"}
    Queue:
      type: object
      properties:
        name: {type: string}
        messages: {type: integer}
        bytes: {type: integer}
        unacknowledged: {type: integer}
        delayed: {type: integer}
        groups: {type: integer}
        consumers: {type: integer}
        topic: {type: string}
        topics: {$ref: "#/components/schemas/Strings"}
        selector: {type: string}
        expiry: {$ref: "#/components/schemas/Duration"}
        exclusive: {type: string}
        dead_letters: {type: string}
    QueuePage:
      type: object
      properties:
        queues: {type: array, items: {$ref: "#/components/schemas/Queue"}}
        matching: {type: integer}
        more: {type: boolean}
