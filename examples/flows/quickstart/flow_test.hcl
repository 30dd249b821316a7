# Run these with `flowd test` and the name of this folder.

test "an order is masked, priced and printed" {
  send {
    to   = source.shop
    body = { id = 1, total = 10.50, customer = { email = "ada@example.com" } }
  }

  expect "reply" { status = 202 }
  expect "sent" {
    to       = topic.priced
    includes = { id = 1, with_tax = 12.495 }
    check    = body.customer.email != "ada@example.com"
  }
  expect "call" { handler = "stdout" }
}

test "an empty order goes no further" {
  send {
    to   = queue.orders
    body = { id = 2, total = 0 }
  }

  expect "sent" { count = 0 }
}

test "what is not JSON becomes a dead letter" {
  send {
    to   = queue.orders
    text = "two apples"
  }

  expect "dead_letter" {
    in   = listener.price
    kind = "rejected"
    text = "two apples"
  }
}

test "the heartbeat comes each minute" {
  advance { by = "1h" }

  expect "call" {
    handler = "log"
    count   = 60
  }
}
