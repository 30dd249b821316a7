mock "http" {}

test "only the unpaid order is cancelled, after 30 minutes" {
  send {
    to   = source.events
    body = { type = "placed", order_id = "o1" }
  }
  send {
    to   = source.events
    body = { type = "placed", order_id = "o2" }
  }
  advance { by = "29m" }
  send {
    to   = source.events
    body = { type = "paid", order_id = "o2" }
  }
  expect "call" {
    handler = "http"
    count   = 0
  }

  advance { by = "1m" }
  expect "call" {
    handler = "http"
    url     = "http://127.0.0.1:8080/orders/o1/cancel"
  }

  advance { by = "1d" }
  expect "call" {
    handler = "http"
    count   = 0
  }
}

test "the shop has the last word" {
  mock "http" { status = 409 }
  send {
    to   = trigger.unpaid
    body = { type = "placed", order_id = "o1" }
  }
  advance { by = "10m" }

  expect "call" { handler = "http" }
  expect "dead_letter" { count = 0 }
}
