variables {
  tokens = { for name in keys(jsondecode(file("tenants.json"))) : name => "token-of-${name}" }
}

mock "http" {}

test "the token says whose event it is" {
  send {
    to   = source.intake["acme"]
    body = { type = "signup", tenant = "globex" }
  }

  expect "call" {
    handler = "http"
    url     = "http://127.0.0.1:8080/tenants/acme/events"
    body    = { type = "signup", tenant = "acme" }
  }
}

test "another tenant's token is refused" {
  send {
    to      = source.intake["acme"]
    headers = { Authorization = "Bearer ${var.tokens.globex}" }
    body    = { type = "signup" }
  }

  expect "reply" { status = 401 }
}

test "one tenant's outage holds up no other" {
  mock "http" {
    in          = listener.deliver["acme"]
    unavailable = "connection refused"
  }
  send {
    to   = source.intake["acme"]
    body = { type = "signup" }
  }
  send {
    to   = source.intake["globex"]
    body = { type = "signup" }
  }

  expect "call" {
    handler = "http"
    in      = listener.deliver["globex"]
  }
}
