test "an order goes out under its customer" {
  mock "amqp.publish" {}
  send {
    to   = queue.orders
    body = { id = 1, customer = "ada" }
  }

  expect "call" {
    handler  = "amqp.publish"
    settings = { exchange = "amq.topic", routing_key = "orders.ada" }
    body     = { id = 1, customer = "ada" }
  }
}

test "an order that comes back is printed with its customer" {
  send {
    to      = source.import
    headers = { amqp_routing_key = "orders.ada" }
    body    = { id = 1 }
  }

  expect "call" {
    handler = "stdout"
    body    = { customer = "ada", order = { id = 1 } }
  }
}
