package main

import (
	"testing"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/conformance"
	"github.com/flowd/flowd/plugins/sdk/sdktest"
)

func TestUpper(t *testing.T) {
	handler := sdktest.Start(t, upper(), sdktest.Settings{"suffix": "!"})
	if got, err := handler.Text("hello"); got != "HELLO!" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	_, err := handler.Text("\xff")
	if kind, _ := api.Classify(err); kind != api.Rejected {
		t.Errorf("a binary payload gave %v", err)
	}
}

func TestCountResumes(t *testing.T) {
	var recorder sdktest.Recorder
	for _, to := range []int{2, 3} {
		if err := recorder.Run(t, count(), sdktest.Settings{"to": to}); err != nil {
			t.Fatal(err)
		}
	}
	if got := recorder.Messages; len(got) != 3 || string(got[2].Body) != "hello 3" {
		t.Errorf("got %v", got)
	}
}

func TestConforms(t *testing.T) { sdktest.Conform(t, plugin(), conformance.Options{}) }
