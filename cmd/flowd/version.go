package main

import (
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is set by a release build, with -ldflags "-X main.version=v1.2.3".
var version string

func buildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print flowd's version",
		Example: "  flowd version --json",
		Args:    arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			platform := runtime.GOOS + "/" + runtime.GOARCH
			return result(cmd,
				map[string]string{"version": buildVersion(), "go": runtime.Version(), "platform": platform},
				"flowd "+buildVersion()+" ("+runtime.Version()+", "+platform+")")
		},
	}
	jsonFlag(cmd)
	return cmd
}
