#!/bin/sh
# Regenerates the code for flowd_plugin.proto. It needs protoc on PATH.
set -eu
GOBIN=$(mktemp -d)
trap 'rm -rf "$GOBIN"' EXIT
export GOBIN PATH="$GOBIN:$PATH"
go install google.golang.org/protobuf/cmd/protoc-gen-go@v1.36.12
go install google.golang.org/grpc/cmd/protoc-gen-go-grpc@v1.6.2
go install github.com/planetscale/vtprotobuf/cmd/protoc-gen-go-vtproto@v0.6.0
protoc flowd_plugin.proto \
	--go_out=paths=source_relative:. \
	--go-grpc_out=paths=source_relative:. \
	--go-vtproto_out=paths=source_relative,features=marshal+size+unmarshal_unsafe:. \
	--python_out=../python/flowd_plugin --pyi_out=../python/flowd_plugin
