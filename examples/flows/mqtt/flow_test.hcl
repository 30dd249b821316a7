test "an order goes out under its customer" {
  mock "mqtt.publish" {}
  send {
    to   = queue.orders
    body = { id = 1, customer = "ada" }
  }

  expect "call" {
    handler  = "mqtt.publish"
    settings = { topic = "orders/ada" }
    body     = { id = 1, customer = "ada" }
  }
}

test "an order that comes back is printed with its customer" {
  send {
    to      = source.import
    headers = { mqtt_topic = "orders/ada" }
    body    = { id = 1 }
  }

  expect "call" {
    handler = "stdout"
    body    = { customer = "ada", order = { id = 1 } }
  }
}
