locals {
  first  = { id = "e1", customer_id = "ada" }
  second = { id = "e2", customer_id = "ada" }
}

mock "http" {}

test "a customer's events keep their order through a retry" {
  mock "http" {
    status = 500
    times  = 1
  }
  send {
    to   = source.events
    body = local.first
  }
  send {
    to   = source.events
    body = local.second
  }
  advance { by = "2s" }

  expect "call" {
    handler = "http"
    bodies  = [local.first, local.first, local.second]
  }
}

test "an hour's outage makes no dead letter" {
  mock "http" { unavailable = "connection refused" }
  send {
    to   = source.events
    body = local.first
  }
  advance { by = "1h" }
  expect "dead_letter" { count = 0 }

  # The app is back, and turns the event down. So it was still there to deliver.
  mock "http" { status = 422 }
  advance { by = "15s" }
  expect "dead_letter" {
    cause    = "422"
    attempts = 1
  }
}

test "an event without a customer is refused" {
  send {
    to   = source.events
    body = { id = "e1" }
  }

  expect "reply" { status = 422 }
  expect "sent" { count = 0 }
}
