# Takes GitHub's webhooks, and hands each to whoever wants it: builds, a chat
# channel and an archive. One of them being down holds up neither of the others.

variable "listen" { default = "127.0.0.1:8081" }
variable "ci_url" { default = "http://127.0.0.1:8080/builds" }
variable "chat_rate" { default = "1/s" }

variable "webhook_secret" {
  description = "The secret in the webhook's settings on GitHub."
  sensitive   = true
}

variable "chat_url" {
  description = "An incoming webhook that takes Slack's format."
  sensitive   = true
}

topic "github" {}

source "http" "github" {
  listen = var.listen
  path   = "/github"

  auth "hmac" {
    secret = var.webhook_secret
    header = "X-Hub-Signature-256"
    prefix = "sha256="
  }

  # A redelivery has the id of the first delivery.
  handler "dedupe" {
    key    = headers["X-GitHub-Delivery"]
    within = "3d"
  }

  # A webhook can be set to send its JSON inside a form.
  handler "switch" {
    case {
      when = startswith(lookup(headers, "Content-Type", ""), "application/x-www-form-urlencoded")
      handler "decode" { format = "form" }
      handler "set" { text = body.payload }
    }
  }

  handler "set" { headers = { event = headers["X-GitHub-Event"], delivery = headers["X-GitHub-Delivery"] } }
  handler "send" { to = topic.github }
}

listener "build" {
  from     = topic.github
  selector = "event = 'push'"

  handler "filter" { keep = body.ref == "refs/heads/${body.repository.default_branch}" && !body.deleted }
  handler "http" {
    url     = var.ci_url
    headers = { Idempotency-Key = headers.delivery }
    body    = { repository = body.repository.full_name, commit = body.after }
  }
}

listener "announce" {
  from     = topic.github
  selector = "event IN ('issues', 'pull_request')"

  handler "filter" { keep = body.action == "opened" }
  handler "set" { body = try(body.pull_request, body.issue) }
  handler "set" { text = "${body.user.login} opened ${body.html_url}: ${body.title}" }
  handler "throttle" { rate = var.chat_rate }
  handler "http" {
    url = var.chat_url
    # Anyone can choose a title, and Slack would read <!channel> in one as a command.
    body = { text = replace(replace(replace(text, "&", "&amp;"), "<", "&lt;"), ">", "&gt;") }
  }
}

listener "archive" {
  from = topic.github

  handler "set" { body = { delivery = headers.delivery, event = headers.event, received_at = msg.timestamp, payload = body } }
  handler "file" { path = "archive/${formatdate("YYYY-MM-DD", msg.timestamp)}.jsonl" }
}
