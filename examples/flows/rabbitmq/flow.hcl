# Orders go from a queue to a topic exchange of RabbitMQ, routed by customer.
# A queue that is bound to it is read back and printed.

variable "url" {
  description = "The server, with the user and the password."
  default     = "amqp://127.0.0.1:5672"
  sensitive   = true
}

plugin "amqp" {
  config {
    url = var.url
  }
}

queue "orders" {}

listener "export" {
  from = queue.orders

  handler "amqp.publish" {
    exchange    = "amq.topic"
    routing_key = "orders.${body.customer}"
  }
}

source "amqp.consume" "import" {
  queue = "flowd-example"

  declare {
    bind {
      exchange    = "amq.topic"
      routing_key = "orders.#"
    }
  }

  handler "set" { body = { customer = trimprefix(headers.amqp_routing_key, "orders."), order = body } }
  handler "stdout" {}
}
