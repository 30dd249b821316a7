# Orders go from a queue to an MQTT topic for each customer. A subscription
# reads them back and prints them.

variable "url" {
  description = "The broker, with the user and the password if it has any."
  default     = "mqtt://127.0.0.1:1883"
  sensitive   = true
}

plugin "mqtt" {
  config {
    url = var.url
  }
}

queue "orders" {}

listener "export" {
  from = queue.orders

  handler "mqtt.publish" { topic = "orders/${body.customer}" }
}

source "mqtt.subscribe" "import" {
  topics = ["orders/+"]

  handler "set" { body = { customer = trimprefix(headers.mqtt_topic, "orders/"), order = body } }
  handler "stdout" {}
}
