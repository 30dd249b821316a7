test "an order goes out under its customer" {
  mock "kafka.produce" {}
  send {
    to   = queue.orders
    body = { id = 1, customer = "ada" }
  }

  expect "call" {
    handler  = "kafka.produce"
    settings = { topic = "orders", key = "ada" }
    body     = { id = 1, customer = "ada" }
  }
}

test "an order that comes back is printed with its customer" {
  send {
    to      = source.import
    headers = { kafka_key = "ada" }
    body    = { id = 1 }
  }

  expect "call" {
    handler = "stdout"
    body    = { customer = "ada", order = { id = 1 } }
  }
}
