variables {
  client_secret = "only-for-tests"
}

mock "file" {}

test "it reads every page, and goes on from the last" {
  mock "http" {
    times = 1
    body  = { data = [{ id = 1, updated_at = "a" }, { id = 2, updated_at = "a" }], has_more = true, next_cursor = "p2" }
  }
  mock "http" {
    times = 1
    body  = { data = [{ id = 2, updated_at = "a" }, { id = 1, updated_at = "b" }], has_more = false, next_cursor = "p3" }
  }
  mock "http" { body = { data = [], has_more = false } }

  fire { trigger = trigger.poll }
  expect "sent" {
    to     = queue.invoices
    bodies = [{ id = 1, updated_at = "a" }, { id = 2, updated_at = "a" }, { id = 1, updated_at = "b" }]
  }

  advance { by = "10m" }
  expect "call" {
    handler = "http"
    url     = "http://127.0.0.1:8080/invoices?limit=100&after=p3"
    count   = 2
  }
}
