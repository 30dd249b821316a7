# These log in as the device demo, of devices.json.
locals {
  log_in    = pack(local.login, { type = 1, device = "demo", token = "change-me" })
  a_reading = pack(local.reading, { type = 2, sequence = 7, taken_at = 1893456000, centidegrees = -1250 })
}

mock "file" {}

test "a reading is acknowledged, and stored once" {
  send {
    to   = source.devices
    text = local.log_in
  }
  expect "reply" { text = hexdecode("81") }

  send {
    to   = source.devices
    text = local.a_reading
  }
  send {
    to   = source.devices
    text = local.a_reading
  }
  expect "reply" {
    text  = hexdecode("8200000007")
    count = 2
  }
  expect "call" {
    handler  = "file"
    settings = { path = "readings/demo.jsonl" }
    includes = { sequence = 7, celsius = -12.5 }
  }
}

test "a wrong token ends the connection" {
  send {
    to   = source.devices
    text = pack(local.login, { type = 1, device = "demo", token = "a guess" })
  }

  expect "reply" { text = pack(local.refusal, { type = 255, reason = "login failed" }) }
  expect "closed" {}
  expect "sent" { count = 0 }
}

test "a silent device goes offline" {
  send {
    to   = source.devices
    text = local.log_in
  }
  expect "sent" { includes = { online = true } }

  advance { by = "6m" }
  expect "closed" {}
  expect "sent" {
    to   = topic.presence
    body = { device = "demo", online = false, reason = "idle" }
  }
}
