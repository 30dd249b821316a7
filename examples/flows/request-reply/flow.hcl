# An HTTP caller waits while its question goes through a queue to a pool of
# workers, and the answer comes back.

variable "listen" { default = "127.0.0.1:8081" }
variable "patience" { default = "2s" }

locals {
  prices = { "A-100" = 12.50, "A-101" = 0.08, "B-200" = 7 }
}

# Nobody waits for a question after a restart, so it need not be on disk.
queue "quotes" {
  persistent   = false
  max_messages = 1000
}

source "http" "quotes" {
  listen = var.listen
  path   = "/quotes"

  handler "validate" {
    schema = {
      type       = "object"
      required   = ["sku", "quantity"]
      properties = { sku = { type = "string" }, quantity = { type = "integer", minimum = 1 } }
    }
  }
  handler "request" {
    to      = queue.quotes
    timeout = var.patience
    # No worker starts on a question whose caller has given up.
    ttl = var.patience
  }
  handler "reply" { status = can(body.error) ? 404 : 200 }
}

listener "price" {
  from        = queue.quotes
  concurrency = "1-8"

  handler "switch" {
    case {
      when = can(local.prices[body.sku])
      handler "set" {
        body = merge(body, { total = round(local.prices[body.sku] * body.quantity * (body.quantity >= 100 ? 0.9 : 1), 2) })
      }
    }
    default {
      handler "set" { body = { error = "there is no such sku" } }
    }
  }
  # To the question's reply_to, with its correlation id.
  handler "reply" {}
}
