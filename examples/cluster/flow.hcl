variable "urls" {
  description = "The NATS servers, with commas between them."
  default     = "nats://127.0.0.1:4222,nats://127.0.0.1:4223,nats://127.0.0.1:4224"
}

broker {
  urls     = split(",", var.urls)
  replicas = 3
}

queue "orders" {}
queue "priced" {}

# It has no state, so it runs on every daemon, and they compete for orders.
listener "price" {
  from     = queue.orders
  delivery = "transacted"

  handler "set" { body = merge(body, { total = body.count * 9.5 }) }
  handler "log" { message = "priced order ${body.id}" }
  handler "send" { to = queue.priced }
}

# It remembers, so it runs on one daemon, and moves if that one fails.
listener "takings" {
  from     = queue.priced
  delivery = "transacted"

  handler "remember" { values = { sum = try(state.sum, 0) + body.total } }
  handler "log" { message = "the takings are ${state.sum}" }
}

# Each firing happens on one daemon.
trigger "cron" "clock" {
  schedule = "*/10 * * * * *"

  handler "log" { message = "it is ${msg.timestamp}" }
}
