// Command flowd runs flows, and talks to a daemon that runs them. Each command
// has a file of its name; root.go lists them.
package main

import "os"

func main() { os.Exit(execute(rootCommand())) }
