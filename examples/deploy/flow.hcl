# A sidecar's flow: the app publishes to queue.orders on flowd's API, and gets
# each order back in order, however long it is away.

variable "app_url" {
  description = "Where the app takes orders."
  default     = "http://127.0.0.1:8080"
}

variable "probes" {
  description = "Where the kubelet and Prometheus call. The API stays on loopback."
  default     = "127.0.0.1:7071"
}

flowd {
  probes     = var.probes
  log_format = "json"
}

queue "orders" { max_bytes = "512MiB" }

listener "deliver" {
  from        = queue.orders
  concurrency = "1-8"
  order_by    = body.customer

  handler "http" {
    name = "app"
    url  = "${var.app_url}/orders"
  }
}
