//go:build !linux

package main

import "context"

func shedStartPages(context.Context) error { return nil }
