openapi: 3.0.3
info:
  title: flowd
  version: "1"
  description: >-
    Sends, receives and inspects messages, and controls a running flowd.
    Durations are written "250ms", "2h" or "7d". A parameter that is unknown or empty is refused.
servers:
  - url: http://127.0.0.1:7070
security:
  - {}
  - token: []

paths:
  /v1/queues/{name}/messages: &messages
    parameters:
      - &name { $ref: "#/components/parameters/name" }
    post:
      summary: Send a message, or one for each line
      description: >-
        Each request header Flowd-Header-NAME becomes a header of the message, its name in
        Canonical-Case. Of several lines, all are stored or none.
      parameters:
        - { name: split, in: query, description: Send each line that is not empty as a message., schema: { type: string, enum: [lines] } }
        - { name: offset, in: query, description: "With split: how many messages earlier requests sent under this Idempotency-Key.", schema: { type: integer, minimum: 0, default: 0 } }
        - { name: Flowd-Headers, in: header, description: "Headers whose case and bytes are kept exactly, percent-encoded: orderId=7&note=a%0Ab.", schema: { type: string } }
        - { name: traceparent, in: header, description: "W3C trace context, which becomes a header of the message. So does tracestate.", schema: { type: string } }
        - { name: Flowd-Delay, in: header, description: How long until the message is delivered., schema: { type: string } }
        - { name: Flowd-Ttl, in: header, description: How long the message may wait before it becomes a dead letter., schema: { type: string } }
        - { name: Flowd-Priority, in: header, schema: { type: integer, minimum: 0, maximum: 9, default: 4 } }
        - { name: Flowd-Correlation-Id, in: header, schema: { type: string } }
        - { name: Flowd-Reply-To, in: header, description: "A destination, as queue.answers.", schema: { type: string } }
        - { name: Idempotency-Key, in: header, description: "The message's id; a repeat within dedupe_window is dropped. Lines get KEY/0, KEY/1 and so on.", schema: { type: string } }
      requestBody:
        content:
          "*/*": { schema: { type: string, format: binary } }
      responses:
        "202":
          description: Stored on disk.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Published" } }
        default: &failure { $ref: "#/components/responses/Failure" }
    get:
      summary: List unfinished messages, consuming nothing
      parameters: &filter
        - &id { $ref: "#/components/parameters/id" }
        - &selector { $ref: "#/components/parameters/selector" }
        - { name: subscription, in: query, description: "On a topic, only this subscription's messages.", schema: { type: string } }
      responses:
        "200":
          description: A message a line. If the list breaks off, its last line is a Failure.
          content:
            application/x-ndjson: { schema: { $ref: "#/components/schemas/Stored" } }
        default: *failure
    delete:
      summary: Purge the messages that are not in flight
      parameters: *filter
      responses: &counted
        "200":
          description: How many messages it applied to.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Counted" } }
        default: *failure
  /v1/topics/{name}/messages: *messages

  /v1/queues/{name}/receive:
    parameters: [*name]
    post: &receive
      summary: Borrow messages until they are acknowledged
      description: >-
        Answers as soon as there is a message. What is not acknowledged within the lease comes back.
        A subscription that does not exist is made, with the selector, and is durable until it is deleted.
      parameters:
        - { name: max, in: query, schema: { type: integer, minimum: 1, maximum: 10000, default: 1 } }
        - { name: wait, in: query, description: 'A duration, or "forever".', schema: { type: string, default: 0s } }
        - &lease { $ref: "#/components/parameters/lease" }
        - *selector
      responses:
        "200":
          description: The messages; none if the wait ran out.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Received" } }
        default: *failure
  /v1/topics/{name}/subscriptions/{subscription}/receive:
    parameters: &subscription
      - *name
      - { name: subscription, in: path, required: true, schema: { type: string } }
    post: *receive
  /v1/topics/{name}/subscriptions/{subscription}:
    parameters: *subscription
    delete:
      summary: Delete a subscription that no listener has, with its messages
      responses: &done
        "204": { description: Done. }
        default: *failure

  /v1/receipts/{receipt}/ack:
    parameters: &receipt
      - { name: receipt, in: path, required: true, schema: { type: string } }
    post: { summary: Finish a received message, responses: *done }
  /v1/receipts/{receipt}/nack:
    parameters: *receipt
    post: { summary: Give a received message back, responses: *done }
  /v1/receipts/{receipt}/extend:
    parameters: *receipt
    post: { summary: Renew a received message's lease, parameters: [*lease], responses: *done }
  /v1/receipts/ack:
    post:
      summary: Finish received messages
      requestBody: &receipts
        required: true
        content:
          application/json: { schema: { $ref: "#/components/schemas/Receipts" } }
      responses: *done
  /v1/receipts/nack:
    post: { summary: Give received messages back, requestBody: *receipts, responses: *done }
  /v1/receipts/extend:
    post: { summary: Renew received messages' leases, parameters: [*lease], requestBody: *receipts, responses: *done }

  /v1/dead-letters:
    get:
      summary: List dead letters, each owner's oldest first
      parameters: &deadLetters
        - { name: of, in: query, description: "Only this owner's or destination's, as listener.price.", schema: { type: string } }
        - *id
        - *selector
      responses:
        "200":
          description: A dead letter a line. If the list breaks off, its last line is a Failure.
          content:
            application/x-ndjson: { schema: { $ref: "#/components/schemas/DeadLetter" } }
        default: *failure
    delete: { summary: Purge dead letters, parameters: *deadLetters, responses: *counted }
  /v1/dead-letters/replay:
    post: { summary: Hand dead letters back to their owner with fresh attempts, parameters: *deadLetters, responses: *counted }

  /v1/listeners/{name}/start: &start
    parameters: [*name]
    post: { summary: Start it if it is not running, responses: *done }
  /v1/listeners/{name}/stop: &stop
    parameters: [*name]
    post: { summary: Stop it and wait for its work in flight, responses: *done }
  /v1/sources/{name}/start: *start
  /v1/sources/{name}/stop: *stop
  /v1/triggers/{name}/start: *start
  /v1/triggers/{name}/stop: *stop
  /v1/triggers/{name}/fire:
    parameters: [*name]
    post: { summary: Have it run once now. The answer comes when the firing is on disk., responses: *done }

  /v1/reload:
    post:
      summary: Read the configuration again. The answer comes when it is in force.
      description: A configuration that cannot be used gives 409 with the reason, and changes nothing.
      responses:
        "200":
          description: The blocks that were touched.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Changes" } }
        default: *failure

  /v1/queues/{name}/tap: &tap
    parameters: [*name]
    get:
      summary: Watch messages go by, without consuming or slowing them
      description: >-
        Shows what is sent to a destination, or each run of an owner's chains, until the caller hangs up.
        What is past the rate, or is not read in time, is left out and counted. Configured secrets are hidden.
      parameters:
        - *selector
        - { name: rate, in: query, description: The most messages to show in a second., schema: { type: integer, minimum: 1, maximum: 1000, default: 100 } }
      responses:
        "200":
          description: An event a line, "started" first. When flowd stops, the last line is a Failure.
          content:
            application/x-ndjson: { schema: { $ref: "#/components/schemas/TapEvent" } }
        default: *failure
  /v1/topics/{name}/tap: *tap
  /v1/listeners/{name}/tap: *tap
  /v1/sources/{name}/tap: *tap
  /v1/triggers/{name}/tap: *tap

  /v1/orphans/{orphan}:
    parameters:
      - { name: orphan, in: path, required: true, description: "A name from the status, as queue.old.", schema: { type: string } }
    delete: { summary: Delete state that is no longer in the configuration, responses: *done }
  /v1/backup:
    get:
      summary: A backup of all that the daemon keeps on disk, as of one moment
      description: The flows go on meanwhile. While one backup is under way, another gets 409.
      responses:
        "200":
          description: The file that flowd restore reads. If the backup fails midway, the connection is cut.
          content:
            application/octet-stream: { schema: { type: string, format: binary } }
        default: *failure
  /v1/status:
    get:
      summary: An overview of the daemon
      responses:
        "200":
          description: Its maps are keyed by name. Counts of events run from the daemon's start.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Status" } }
        default: *failure
  /v1/flows:
    get:
      summary: The shape of the running configuration
      responses:
        "200":
          description: Destinations, owners and their handlers. It holds no expression, and no setting of a handler.
          content:
            application/json: { schema: { $ref: "#/components/schemas/Flows" } }
        default: *failure
  /v1/history:
    get:
      summary: The main figures of the status over the last five minutes
      responses:
        "200":
          description: A sample each five seconds.
          content:
            application/json: { schema: { $ref: "#/components/schemas/History" } }
        default: *failure
  /v1/openapi.yaml:
    get:
      summary: This file
      responses:
        "200": { description: The description of the API., content: { application/yaml: { schema: { type: string } } } }
        default: *failure
  /metrics:
    get:
      summary: Metrics, for Prometheus
      responses:
        "200": { description: The text exposition format., content: { text/plain: { schema: { type: string } } } }
        default: *failure
  /healthz:
    get:
      summary: Liveness
      security: []
      responses:
        "200":
          description: The process answers.
          content: &healthy
            application/json: { schema: { type: object, required: [status], properties: { status: { type: string, enum: [ok] } } } }
        default: *failure
  /readyz:
    get:
      summary: Readiness
      security: []
      responses:
        "200": { description: The daemon takes messages., content: *healthy }
        default: *failure

components:
  securitySchemes:
    token: { type: http, scheme: bearer, description: "The flowd block's api_token, if it is set." }
  parameters:
    name: { name: name, in: path, required: true, description: "The block's name, as orders, or orders.acme for an instance of for_each.", schema: { type: string } }
    id: { name: id, in: query, description: Only the messages with these ids., schema: { type: array, items: { type: string } } }
    selector: { name: selector, in: query, description: Only the messages that this JMS selector matches., schema: { type: string } }
    lease: { name: lease, in: query, description: How long from now the messages are lent., schema: { type: string, default: 30s } }
  responses:
    Failure:
      description: 400 invalid, 401 unauthorized, 403 forbidden, 404 not_found, 409 conflict, 413 too_large, 429 full, 500 internal, 503 stopping, not_ready, busy or unavailable.
      content:
        application/json: { schema: { $ref: "#/components/schemas/Failure" } }
  schemas:
    Failure:
      type: object
      properties:
        error: &text { type: string }
        code: { type: string, enum: [invalid, unauthorized, forbidden, not_found, conflict, too_large, full, internal, stopping, not_ready, busy, unavailable] }
    Published:
      type: object
      properties:
        count: &count { type: integer, format: int64 }
        id: { type: string, description: Without split. }
        ids: { type: array, items: *text, description: With split. }
    Counted:
      type: object
      properties: { count: *count }
    Receipts:
      type: object
      required: [receipts]
      properties:
        receipts: { type: array, items: *text }
    Received:
      type: object
      properties:
        messages: { type: array, items: { $ref: "#/components/schemas/Delivery" } }
    Message:
      type: object
      properties:
        id: *text
        destination: *text
        timestamp: &time { type: string, format: date-time }
        priority: *count
        correlation_id: *text
        reply_to: *text
        expires_at: *time
        headers: { type: object, additionalProperties: *text, description: The headers whose values are UTF-8. }
        headers_base64: { type: object, additionalProperties: { type: string, format: byte }, description: The other headers. }
        body: { type: string, description: "The payload, if it is UTF-8." }
        body_base64: { type: string, format: byte, description: "The payload, if it is not." }
    Delivery:
      allOf:
        - &message { $ref: "#/components/schemas/Message" }
        - type: object
          properties:
            attempt: *count
            redelivered: { type: boolean }
            receipt: *text
    Stored:
      allOf:
        - *message
        - type: object
          properties:
            state: { type: string, enum: [ready, delayed, retrying, blocked] }
            subscription: *text
            due: *time
    DeadLetter:
      allOf:
        - *message
        - type: object
          properties:
            owner: *text
            handler: *text
            position: { type: string, description: "The handler's file:line." }
            cause: *text
            kind: { type: string, enum: [rejected, failed, expired] }
            attempts: *count
            failed_at: *time
            subscription: { type: string, description: "The subscription in which it expired unconsumed, if it did so on a topic." }
            file: { type: string, description: "The file that the message was read from, if any." }
            line: *count
    TapEvent:
      type: object
      required: [event, at]
      properties:
        event: { type: string, enum: [started, message, missed] }
        at: *time
        missed: { type: integer, format: int64, description: How many matching messages were left out since the last such event. }
        message: &excerpt { $ref: "#/components/schemas/Excerpt" }
        chain: { type: string, description: "Absent for the main chain, and else as on_error." }
        outcome: { type: string, description: "At an owner: ok, dropped, collected, recovered, or the kind of its failure." }
        error: *text
        steps: { type: array, items: { $ref: "#/components/schemas/Step" } }
        more_steps: { type: integer, description: How many steps came after the list was full. }
    Excerpt:
      allOf:
        - *message
        - type: object
          properties:
            attempt: *count
            status: { type: integer, description: "The status that a handler got, as of an HTTP call." }
            size: { type: integer, description: The bytes of the whole payload. }
            truncated: { type: boolean, description: Only the first 16 KiB of the payload are shown. }
    Step:
      type: object
      description: >-
        What one handler made of a message. "before" is absent if it got the message as last shown,
        and "after" if it left it so. "result" is what its into kept.
      properties:
        handler: *text
        position: *text
        depth: { type: integer, description: How many switch and call handlers it stands within. }
        outcome: { type: string, description: "ok, skipped, dropped, collected, or the kind of its failure." }
        error: *text
        took_ms: { type: number, description: The time for the whole batch that the message was in. }
        before: *excerpt
        after: *excerpt
        result: *excerpt
        sends: &texts { type: array, items: *text }
        parts: { type: integer, description: How many parts it split the message into. }
    History:
      type: object
      properties:
        now: *time
        times: { type: array, items: *time, description: "When each sample was taken, oldest first." }
        series: { type: object, additionalProperties: { $ref: "#/components/schemas/Series" }, description: "By block, as queue.orders." }
    Series:
      type: object
      description: Each list ends with the last of the times, and is shorter than they are if the block is newer.
      properties:
        count: { type: array, items: *count, description: "A destination's sent, or an owner's processed." }
        failures: { type: array, items: *count }
        depth: { type: array, items: *count, description: "For an owner, what it has in flight, retrying or blocked." }
        dead_letters: { type: array, items: *count }
    Flows:
      type: object
      properties:
        destinations: { type: array, items: { $ref: "#/components/schemas/DestinationOutline" } }
        owners: { type: array, items: { $ref: "#/components/schemas/OwnerOutline" } }
        chains: &chains
          type: object
          additionalProperties: &handlers { type: array, items: { $ref: "#/components/schemas/HandlerOutline" } }
    DestinationOutline:
      type: object
      properties:
        ref: *text
        position: *text
        settings: &settings { type: object, additionalProperties: *text }
    OwnerOutline:
      type: object
      properties:
        ref: *text
        position: *text
        from: *text
        type: *text
        settings: *settings
        targets: { type: array, items: *text, description: The destinations and triggers that its chains can reach. }
        dead_letter: *text
        handlers: *handlers
        events: *chains
    HandlerOutline:
      type: object
      properties:
        name: *text
        type: *text
        position: *text
        conditional: { type: boolean, description: It has a when. }
        targets: *texts
        branches: { type: array, items: *handlers }
        calls: { type: string, description: A key of the flows' chains. }
    Status:
      type: object
      properties:
        started_at: *time
        queues: &destinations { type: object, additionalProperties: { $ref: "#/components/schemas/DestinationStatus" } }
        topics: *destinations
        listeners: &owners { type: object, additionalProperties: { $ref: "#/components/schemas/OwnerStatus" } }
        sources: *owners
        triggers: *owners
        plugins: { type: object, additionalProperties: { $ref: "#/components/schemas/PluginStatus" } }
        orphans: { type: array, items: { $ref: "#/components/schemas/Orphan" } }
        reload: { $ref: "#/components/schemas/Reload" }
        cluster: { $ref: "#/components/schemas/Cluster" }
    Cluster:
      type: object
      description: The daemons that share a store. With it, the status counts the events of them all.
      properties:
        daemons: { type: array, items: { $ref: "#/components/schemas/ClusterDaemon" } }
        sync: { type: string, enum: [always, later, unknown], description: Whether the NATS servers sync a write before they acknowledge it. }
    ClusterDaemon:
      type: object
      properties:
        name: *text
        keeper: { type: boolean, description: It keeps the store. }
        self: { type: boolean, description: It gave this status. }
        silent: { type: boolean, description: "It did not answer, so its events are not counted." }
    Reload:
      type: object
      description: How the last reload ended. With an error, the configuration before it is still in force.
      properties: { at: { type: string, format: date-time }, error: *text }
    Changes:
      type: object
      properties: { added: &names { type: array, items: *text }, changed: *names, removed: *names }
    DestinationStatus:
      type: object
      properties:
        depth: { type: integer, format: int64, description: What is not yet acknowledged. A topic's is that of its deepest subscription. }
        bytes: *count
        delayed: *count
        sent: *count
        dead_letters: *count
        subscriptions: { type: object, additionalProperties: { $ref: "#/components/schemas/SubscriptionStatus" } }
    SubscriptionStatus:
      type: object
      properties: { depth: *count, durable: { type: boolean }, selector: *text, consumers: *count }
    OwnerStatus:
      type: object
      properties:
        state: { type: string, enum: [running, backing_off, stopped, finished] }
        from: *text
        type: *text
        workers: *count
        in_flight: *count
        processed: *count
        failures: *count
        retrying: *count
        blocked: *count
        aggregating: *count
        armed: *count
        dead_lettered: { type: integer, format: int64, description: "The dead letters that it has made, wherever they went." }
        dead_letters: *count
        last_error: *text
        last_error_at: { type: string, format: date-time }
        suspect: { type: string, description: The id of the only message that keeps failing. }
        daemons: { type: array, items: *text, description: Those of a cluster that run it. }
        next_firings: { type: array, items: *time, description: "When a running trigger is going to fire, soonest first." }
    PluginStatus:
      type: object
      properties: { pids: { type: array, items: *count }, restarts: *count, calls: *count, latency_ms: { type: number }, last_error: *text, last_error_at: { type: string, format: date-time } }
    Orphan:
      type: object
      properties: { name: *text, messages: *count }
