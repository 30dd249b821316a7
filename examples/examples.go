// Package examples holds the quickstart, for those who have no checkout.
package examples

import "embed"

// Quickstart is the flow in flows/quickstart, and its test.
//
//go:embed flows/quickstart/*.hcl
var Quickstart embed.FS
