variables {
  url = "postgres://127.0.0.1:5432/shop"
}

locals {
  order = { id = 1, customer = "ada", total = 10.5 }
}

test "an order's fields are the statement's arguments" {
  mock "postgres.exec" {}
  send {
    to   = queue.orders
    body = local.order
  }

  expect "call" {
    handler  = "postgres.exec"
    settings = { args = [1, "ada", 10.5, local.order] }
  }
}

test "a row of the outbox is printed with what its customer has spent" {
  mock "postgres.query" { body = { spent = 42 } }
  send {
    to   = source.import
    body = local.order
  }

  expect "call" {
    handler = "stdout"
    body    = { customer = "ada", order = local.order, spent = 42 }
  }
}
