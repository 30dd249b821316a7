# A binary protocol for sensors. A device logs in, and then sends readings.
# Each is acknowledged once it is on disk. README.md has the frames.

variable "listen" { default = "127.0.0.1:9000" }

locals {
  # The SHA-256 of each device's token.
  devices = jsondecode(file("devices.json"))

  login   = { type = "u8", device = "string(u8)", token = "string(u8)" }
  reading = { type = "u8", sequence = "u32", taken_at = "u32", centidegrees = "i16" }
  ack     = { type = "u8", sequence = "u32" }
  refusal = { type = "u8", reason = "string" }
}

queue "readings" {}
topic "presence" {}

source "tcp" "devices" {
  listen       = var.listen
  idle_timeout = "5m"

  codec "length_field" {
    size      = 2
    max_frame = "1KiB"
  }

  handler "switch" {
    case {
      when = !can(state.device)
      handler "call" { chain = chain.log_in }
    }
    case {
      when = startswith(text, hexdecode("02"))
      handler "call" { chain = chain.store_reading }
    }
    case {
      when = text == hexdecode("03")
      handler "set" { text = hexdecode("83") }
    }
    default {
      handler "fail" { message = "unknown type of frame" }
    }
  }
  handler "reply" {}

  # With no recover, the connection is closed after this reply. The cause is only logged.
  on_error {
    handler "set" { text = pack(local.refusal, { type = 255, reason = can(state.device) ? "bad frame" : "login failed" }) }
    handler "reply" {}
  }

  on_disconnect {
    handler "filter" { keep = can(state.device) }
    handler "set" { body = { device = state.device, online = false, reason = body.reason } }
    handler "send" { to = topic.presence }
  }
}

chain "log_in" {
  handler "set" { body = unpack(local.login, text) }
  handler "fail" {
    when    = body.type != 1 || sha256(body.token) != lookup(local.devices, body.device, "")
    message = "a login failed from ${msg.remote_addr}"
  }
  handler "remember" {
    scope  = "connection"
    values = { device = body.device }
  }
  handler "set" { body = { device = body.device, online = true } }
  handler "send" { to = topic.presence }
  handler "set" { text = hexdecode("81") }
}

chain "store_reading" {
  handler "set" { body = unpack(local.reading, text) }
  handler "set" {
    body = { device = state.device, sequence = body.sequence, taken_at = fromunixtime(body.taken_at), celsius = body.centidegrees / 100 }
  }
  # A device that missed the acknowledgement sends the reading again.
  handler "send" {
    to = queue.readings
    id = "${body.device}/${body.taken_at}/${body.sequence}"
  }
  handler "set" { text = pack(local.ack, { type = 130, sequence = body.sequence }) }
}

listener "store" {
  from = queue.readings

  handler "file" { path = "readings/${body.device}.jsonl" }
}

listener "presence" {
  from = topic.presence

  handler "log" {}
}
