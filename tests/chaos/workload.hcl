# The workload's flows. lanes.go sends to them, and feeds.go says what each owes.
#
# An owner that is watched sets the headers feed and run, and sends the payload
# on as it is. The listeners at the end stamp each such effect, so that one that
# was stored twice can be told from one that the workload received twice.
# A reload changes local.odd, local.even or both, and so replaces their owners.

queue "input" {
  for_each      = ["ordered", "fork", "twice", "deadlines", "questions", "lines"]
  max_messages  = 2000
  dedupe_window = local.window
}

queue "ranked" {
  for_each      = ["timed", "pulled"]
  priorities    = true
  dedupe_window = local.window
}

topic "news" {
  max_messages  = 2000
  dedupe_window = local.window
}

chain "app" {
  handler "http" {
    url     = local.app
    headers = { feed = headers.feed, attempt = "${msg.attempt}" }
    into    = "app"
  }
}

listener "ordered" {
  from        = queue.input["ordered"]
  concurrency = "2-8"
  order_by    = body.key
  delivery    = "transacted"
  retry { delay = "20ms" }
  backoff { delay = "10ms" }
  handler "set" { headers = { feed = "ordered", run = uuid(), id = msg.id, load = local.odd } }
  handler "call" { chain = chain.app }
  handler "send" { to = queue.sequenced }
}

source "http" "door" {
  listen = var.listen
  path   = "/fork"
  handler "set" { headers = { load = local.even } }
  handler "send" { to = queue.input["fork"] }
}

listener "fork" {
  from        = queue.input["fork"]
  concurrency = 4
  delivery    = "transacted"
  retry { delay = "20ms" }
  backoff { delay = "10ms" }
  handler "set" { headers = { feed = "fork", run = uuid(), id = msg.id, load = local.even } }
  handler "send" { to = queue.effects }
  handler "call" { chain = chain.app }
  handler "send" { to = queue.copies }
  handler "send" { to = topic.echoes }
}

listener "all" {
  from        = topic.news
  concurrency = 4
  order_by    = body.key
  retry { delay = "20ms" }
  backoff { delay = "10ms" }
  handler "set" { headers = { feed = "all", run = uuid(), id = msg.id, load = local.even } }
  handler "call" { chain = chain.app }
  handler "send" { to = queue.sequenced }
}

listener "red" {
  for_each     = ["a", "b"]
  from         = topic.news
  subscription = "red"
  selector     = "colour = 'red'"
  delivery     = "transacted"
  retry { delay = "20ms" }
  backoff { delay = "10ms" }
  handler "set" { headers = { feed = "red", run = uuid(), id = msg.id, load = local.odd } }
  handler "call" { chain = chain.app }
  handler "send" { to = queue.effects }
}

listener "glance" {
  from     = topic.news
  delivery = "at_most_once"
  handler "set" { headers = { feed = "glance", run = uuid(), id = msg.id, load = local.odd } }
  handler "call" { chain = chain.app }
  handler "send" { to = queue.effects }
}

listener "groups" {
  from     = topic.news
  delivery = "transacted"
  handler "aggregate" {
    key   = "${body.key % 2}"
    count = 7
    wait  = "300ms"
  }
  handler "set" { headers = { feed = "groups", run = uuid(), id = msg.id, load = local.even } }
  handler "split" { items = body }
  handler "send" { to = queue.effects }
}

listener "timed" {
  for_each    = { red = "transacted", green = "at_least_once" }
  from        = queue.ranked["timed"]
  selector    = "colour = '${each.key}'"
  delivery    = each.value
  concurrency = 2
  retry { delay = "20ms" }
  backoff { delay = "10ms" }
  handler "set" { headers = { feed = "timed-${each.key}", run = uuid(), id = msg.id, load = local.odd } }
  handler "call" { chain = chain.app }
  handler "send" { to = queue.effects }
}

listener "twice" {
  from        = queue.input["twice"]
  concurrency = 2
  delivery    = "transacted"
  handler "dedupe" {
    key    = "${body.n}"
    within = local.window
  }
  handler "set" { headers = { feed = "twice", run = uuid(), load = local.even } }
  handler "send" { to = queue.effects }
}

listener "deadlines" {
  from     = queue.input["deadlines"]
  order_by = body.key
  delivery = "transacted"
  handler "set" { headers = { feed = "deadlines", run = uuid(), id = msg.id, load = local.odd } }
  handler "arm" {
    when    = body.key == body.n
    trigger = trigger.due
    key     = "${body.key}"
  }
  handler "disarm" {
    when    = body.key != body.n
    trigger = trigger.due
    key     = "${body.key}"
  }
  handler "send" { to = queue.effects }
}

trigger "deadline" "due" {
  after = local.after
  handler "set" { headers = { feed = "due", run = uuid(), id = msg.id, at = msg.timestamp, load = local.even } }
  handler "send" { to = queue.effects }
}

source "http" "ask" {
  listen = var.listen
  path   = "/ask"
  handler "request" {
    to      = queue.input["questions"]
    timeout = "3s"
  }
  handler "reply" {}
}

listener "answer" {
  from     = queue.input["questions"]
  delivery = "transacted"
  handler "set" { headers = { feed = "answer", run = uuid(), id = msg.id, load = local.odd } }
  handler "reply" {}
}

source "file" "lines" {
  paths = ["lines.jsonl"]
  handler "set" { headers = { load = local.odd } }
  handler "send" {
    to = queue.input["lines"]
    id = msg.id
  }
}

listener "lines" {
  from        = queue.input["lines"]
  concurrency = 2
  order_by    = body.key
  delivery    = "transacted"
  handler "set" { headers = { feed = "lines", run = uuid(), id = msg.id, load = local.even } }
  handler "send" { to = queue.sequenced }
}

trigger "cron" "cron" {
  schedule = "* * * * * *"
  missed   = "all"
  overlap  = "queue"
  handler "set" { headers = { feed = "cron", run = uuid(), at = msg.timestamp, load = local.odd } }
  handler "send" { to = queue.effects }
}

trigger "timer" "timer" {
  every = local.every
  handler "set" { headers = { feed = "timer", run = uuid(), at = msg.timestamp, load = local.even } }
  handler "send" { to = queue.effects }
}

queue "effects" {}
queue "copies" {}
topic "echoes" {}
queue "sequenced" { max_messages = 2000 }
queue "out" {}

listener "stamp" {
  for_each = { effects = queue.effects, copies = queue.copies, echoes = topic.echoes }
  from     = each.value
  delivery = "transacted"
  handler "set" { headers = { stamp = uuid(), via = each.key, load = local.odd } }
  handler "send" { to = queue.out }
}

# It also numbers its effects, in the order in which they were stored.
listener "count" {
  from     = queue.sequenced
  order_by = 1
  delivery = "transacted"
  handler "remember" { values = { count = try(state.count, 0) + 1 } }
  handler "set" { headers = { stamp = uuid(), via = "sequenced", place = "${state.count}", load = local.even } }
  handler "send" { to = queue.out }
}
