# Orders come in over HTTP and wait in a queue. A plugin masks the customer's
# details, and a topic hands the result to whoever subscribes.

variable "listen" {
  description = "Where orders come in."
  default     = "127.0.0.1:8081"
}

queue "orders" {}
topic "priced" {}

# The program flowd-plugin-redact, in a process of its own.
plugin "redact" {}

# Answers 202 once the order is on disk.
source "http" "shop" {
  listen = var.listen
  path   = "/orders"

  handler "send" { to = queue.orders }
}

listener "price" {
  from        = queue.orders
  concurrency = 4

  handler "filter" { keep = body.total > 0 }
  handler "redact.fields" { paths = ["customer.email"] }
  handler "set" { body = merge(body, { with_tax = body.total * 1.19 }) }
  handler "send" { to = topic.priced }
}

listener "print" {
  from = topic.priced

  handler "stdout" {}
}

trigger "cron" "heartbeat" {
  schedule = "* * * * *"
  missed   = "skip"

  handler "log" { message = "still here at ${msg.timestamp}" }
}
