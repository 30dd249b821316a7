# One flow, repeated for each tenant in tenants.json. Each has its own token,
# queue, rate and dead letters, so none can hold up another.

variable "listen" { default = "127.0.0.1:8081" }
variable "app_url" { default = "http://127.0.0.1:8080" }

variable "tokens" {
  description = "Each tenant's bearer token, by the tenant's name."
  type        = map(string)
  sensitive   = true
}

locals {
  defaults = { rate = "10/s", workers = 2, backlog = 100000 }
  tenants  = { for name, own in jsondecode(file("tenants.json")) : name => merge(local.defaults, own) }
}

queue "events" {
  for_each     = local.tenants
  max_messages = each.value.backlog
}

# The sources share one address.
source "http" "intake" {
  for_each = local.tenants
  listen   = var.listen
  path     = "/tenants/${each.key}/events"

  auth "bearer" { token = var.tokens[each.key] }

  handler "validate" { schema = { type = "object", required = ["type"] } }
  # The token says whose event it is, whatever the event claims.
  handler "set" { body = merge(body, { tenant = each.key }) }
  handler "send" { to = queue.events[each.key] }
}

listener "deliver" {
  for_each    = local.tenants
  from        = queue.events[each.key]
  concurrency = each.value.workers

  handler "throttle" { rate = each.value.rate }
  handler "http" {
    url     = "${var.app_url}/tenants/${each.key}/events"
    headers = { Idempotency-Key = msg.id }
  }
}
