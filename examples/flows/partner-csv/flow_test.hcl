mock "http" {}

test "good rows are posted together, and a bad one is kept" {
  send {
    to   = source.partner
    file = "inbox/monday.csv"
    text = <<-CSV
      SKU;Name;Price;Quantity
      A-1;Bolt;0,08;500
      A-2;Nut;1,234;20
      B-7; Washer ;3.50;0
    CSV
  }
  expect "dead_letter" {
    handler = "validate"
    check   = msg.file == "inbox/monday.csv" && msg.line == 3
  }
  expect "call" {
    handler = "http"
    count   = 0
  }

  advance { by = "5s" }
  expect "call" {
    handler = "http"
    body = [
      { sku = "A-1", name = "Bolt", price = 0.08, quantity = 500 },
      { sku = "B-7", name = "Washer", price = 3.5, quantity = 0 },
    ]
  }
}
