# Polls an API for what is new, a page at a time, and goes on from the same
# place after a restart.

variable "api_url" { default = "http://127.0.0.1:8080" }
variable "token_url" { default = "http://127.0.0.1:8080/oauth/token" }
variable "client_id" { default = "flowd" }
variable "client_secret" { sensitive = true }
variable "schedule" { default = "*/5 * * * *" }

queue "invoices" { dedupe_window = "24h" }

trigger "cron" "poll" {
  schedule = var.schedule

  handler "http" {
    method = "GET"
    url    = "${var.api_url}/invoices?limit=100&after=${try(state.cursor, "")}"

    auth "oauth2" {
      token_url     = var.token_url
      client_id     = var.client_id
      client_secret = var.client_secret
    }
  }

  # The cursor is saved only once the page's invoices are on disk. An empty page has none, and keeps the old one.
  handler "remember" {
    when   = try(body.next_cursor, null) != null
    values = { cursor = body.next_cursor }
  }
  handler "again" { when = body.has_more }

  handler "split" { items = body.data }
  # A page that is fetched again after a crash adds no repeats, and an invoice that has changed is new.
  handler "send" {
    to = queue.invoices
    id = "${body.id}@${body.updated_at}"
  }
}

listener "store" {
  from = queue.invoices

  handler "file" { path = "invoices.jsonl" }
}
