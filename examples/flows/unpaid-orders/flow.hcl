# Cancels each order that is still unpaid 30 minutes after it was placed.

variable "listen" { default = "127.0.0.1:8081" }
variable "shop_url" { default = "http://127.0.0.1:8080" }
variable "time_to_pay" { default = "30m" }

# Every kind of event goes through one queue, so that a payment cannot overtake its order.
queue "events" {}

source "http" "events" {
  listen = var.listen
  path   = "/events"

  handler "validate" {
    schema = {
      type     = "object"
      required = ["type", "order_id"]
      properties = {
        type     = { enum = ["placed", "paid", "withdrawn"] }
        order_id = { type = "string", minLength = 1 }
      }
    }
  }

  # A second "placed" would start the time anew, even for an order that is paid.
  handler "send" {
    to = queue.events
    id = "${body.type}:${body.order_id}"
  }
}

listener "track" {
  from     = queue.events
  order_by = body.order_id

  handler "switch" {
    case {
      when = body.type == "placed"
      handler "arm" {
        trigger = trigger.unpaid
        key     = body.order_id
      }
    }
    default {
      handler "disarm" {
        trigger = trigger.unpaid
        key     = body.order_id
      }
    }
  }
}

# Fires with the "placed" event.
trigger "deadline" "unpaid" {
  after = var.time_to_pay

  handler "http" {
    url  = "${var.shop_url}/orders/${body.order_id}/cancel"
    body = { reason = "not paid within ${var.time_to_pay}" }
    # The shop has the last word: 409 says that the order was paid or cancelled meanwhile.
    accept = [409]
  }
}
