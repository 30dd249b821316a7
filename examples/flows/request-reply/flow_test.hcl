test "a large order gets its discount" {
  send {
    to   = source.quotes
    body = { sku = "A-100", quantity = 100 }
  }

  expect "reply" {
    status = 200
    body   = { sku = "A-100", quantity = 100, total = 1125 }
  }
}

test "an unknown sku is not found" {
  send {
    to   = source.quotes
    body = { sku = "Z-9", quantity = 1 }
  }

  expect "reply" { status = 404 }
}

test "the caller is not kept waiting while the workers are stopped" {
  stop { owner = listener.price }
  send {
    to   = source.quotes
    body = { sku = "A-100", quantity = 1 }
  }
  expect "reply" { count = 0 }

  advance { by = "3s" }
  expect "reply" { status = 504 }
  expect "dead_letter" { kind = "expired" }
}
