# Runs beside an app. It takes events at any pace, and pushes them to the app:
# many customers at once, and each customer's events one by one, in order.

variable "listen" { default = "127.0.0.1:8081" }
variable "app_url" { default = "http://127.0.0.1:8080/events" }
variable "retry_delay" { default = "1s" }

# When it is full, senders get 429 and nothing is dropped.
queue "events" { max_bytes = "1GiB" }

source "http" "events" {
  listen = var.listen
  path   = "/events"

  handler "validate" {
    schema = {
      type       = "object"
      required   = ["id", "customer_id"]
      properties = { id = { type = "string", minLength = 1 }, customer_id = { type = "string", minLength = 1 } }
    }
  }

  # A sender that missed its answer can post again: the repeat is dropped.
  handler "send" {
    to = queue.events
    id = body.id
  }
}

listener "push" {
  from        = queue.events
  concurrency = "2-32"
  order_by    = body.customer_id

  retry {
    attempts = 8
    delay    = var.retry_delay
  }

  handler "http" {
    url     = var.app_url
    timeout = "10s"
    # After a crash the app may get an event again, with the same key.
    headers = { Idempotency-Key = msg.id }
  }
}
