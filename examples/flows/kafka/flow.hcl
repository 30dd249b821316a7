# Orders go from a queue to a Kafka topic, keyed by customer. A consumer group
# reads them back and prints them.

variable "broker" {
  description = "One of the cluster's brokers."
  default     = "127.0.0.1:9092"
}

plugin "kafka" {
  config {
    brokers = [var.broker]
  }
}

queue "orders" {}

listener "export" {
  from = queue.orders

  handler "kafka.produce" {
    topic       = "orders"
    key         = body.customer
    auto_create = true
  }
}

source "kafka.consume" "import" {
  topics = ["orders"]
  group  = "flowd-example"

  handler "set" { body = { customer = headers.kafka_key, order = body } }
  handler "stdout" {}
}
