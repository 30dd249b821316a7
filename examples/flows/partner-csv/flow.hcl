# A partner drops stock lists in a folder. Each row is checked, and the good
# ones are posted to an API, 500 at a time.

variable "api_url" { default = "http://127.0.0.1:8080/stock" }

# While the API is down and this is full, files wait in their folder.
queue "rows" { max_messages = 1000000 }

source "file" "partner" {
  paths    = ["inbox/*.csv", "inbox/*.CSV"]
  follow   = false
  settle   = "10s"
  done_dir = "done"
  codec "csv" {}

  handler "set" { body = { for name, value in body : lower(name) => trimspace(value) } }

  # The patterns are strict on purpose: 1,234 could be a thousand, or just over one.
  handler "validate" {
    schema = {
      type     = "object"
      required = ["sku", "name", "price", "quantity"]
      properties = {
        sku      = { pattern = "^[A-Z]+-[0-9]+$" }
        name     = { minLength = 1 }
        price    = { pattern = "^[0-9]+([.,][0-9]{1,2})?$" }
        quantity = { pattern = "^[0-9]+$" }
      }
    }
  }

  handler "set" {
    body = {
      sku      = body.sku
      name     = body.name
      price    = tonumber(replace(body.price, ",", "."))
      quantity = tonumber(body.quantity)
    }
  }

  # A row's id comes from its file and place, so one that is read again after a crash is dropped.
  handler "send" {
    to = queue.rows
    id = msg.id
  }
}

listener "upload" {
  from = queue.rows

  handler "aggregate" {
    count = 500
    wait  = "5s"
  }
  handler "http" {
    url     = var.api_url
    headers = { Idempotency-Key = msg.id }
    timeout = "1m"
  }
}
