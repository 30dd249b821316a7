variables {
  webhook_secret = "only-for-tests"
  chat_url       = "https://chat.example.com/hooks/1"
}

locals {
  push = { ref = "refs/heads/main", after = "abc123", deleted = false, repository = { full_name = "acme/shop", default_branch = "main" } }
}

mock "http" {}
mock "file" {}

test "a push is built and archived once, though it is delivered twice" {
  send {
    to      = source.github
    headers = { X-GitHub-Event = "push", X-GitHub-Delivery = "d1" }
    body    = local.push
  }
  send {
    to      = source.github
    headers = { X-GitHub-Event = "push", X-GitHub-Delivery = "d1" }
    body    = local.push
  }

  expect "call" {
    handler = "http"
    in      = listener.build
    headers = { Idempotency-Key = "d1" }
    body    = { repository = "acme/shop", commit = "abc123" }
  }
  expect "call" {
    handler  = "file"
    settings = { path = "archive/2030-01-01.jsonl" }
  }
}

test "a wrong signature is turned away" {
  send {
    to      = source.github
    headers = { X-GitHub-Event = "push", X-GitHub-Delivery = "d1", X-Hub-Signature-256 = "sha256=${sha256("a guess")}" }
    body    = local.push
  }

  expect "reply" { status = 401 }
  expect "sent" { count = 0 }
}

test "a title cannot give the chat commands" {
  send {
    to      = topic.github
    headers = { event = "issues", delivery = "d2" }
    body    = { action = "opened", issue = { title = "<!channel>", html_url = "https://example.com/1", user = { login = "ada" } } }
  }

  expect "call" {
    handler = "http"
    body    = { text = "ada opened https://example.com/1: &lt;!channel&gt;" }
  }
}
