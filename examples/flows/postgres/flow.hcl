# Orders go from a queue into a table, and in the same statement into an outbox.
# The outbox is read back, and each order printed with its customer's total.

variable "url" {
  description = "The database, with the user and the password."
  sensitive   = true
}

plugin "postgres" {
  config {
    url = var.url
  }
}

queue "orders" {}

listener "export" {
  from = queue.orders

  # With ON CONFLICT, a message that comes twice has one effect.
  handler "postgres.exec" {
    sql  = <<-SQL
      WITH stored AS (
        INSERT INTO orders (id, customer, total) VALUES ($1, $2, $3)
        ON CONFLICT (id) DO NOTHING RETURNING id
      )
      INSERT INTO outbox (payload) SELECT $4::json FROM stored
    SQL
    args = [body.id, body.customer, body.total, body]
  }
}

source "postgres.outbox" "import" {
  table       = "outbox"
  body_column = "payload"

  handler "postgres.query" {
    sql  = "SELECT sum(total) AS spent FROM orders WHERE customer = $1"
    args = [body.customer]
    rows = "first"
    into = "account"
  }
  handler "set" { body = { customer = body.customer, order = body, spent = result.account.body.spent } }
  handler "stdout" {}
}
