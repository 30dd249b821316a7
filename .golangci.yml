version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - misspell
    - nolintlint
    - unconvert
    - usestdlibvars
  exclusions:
    presets: [std-error-handling]
  settings:
    misspell:
      ignore-rules: [mosquitto]
    # The layers of docs/architecture.md. Tests may cross them.
    depguard:
      rules:
        api:
          files: ["**/plugins/api/**", "!$test"]
          list-mode: strict
          allow: [$gostd, github.com/flowd/flowd/plugins/api]
        plugins:
          files: ["**/plugins/**", "!$test"]
          list-mode: lax
          allow: [github.com/flowd/flowd/plugins, github.com/flowd/flowd/examples/plugins, github.com/flowd/flowd/tests/need]
          deny:
            - { pkg: github.com/flowd/flowd, desc: plugins know nothing of the daemon }
        connectors:
          files: ["**/plugins/connectors/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/flowd/flowd/plugins/api
            - github.com/flowd/flowd/plugins/sdk
          deny:
            - { pkg: github.com/flowd/flowd, desc: connectors use the public SDK alone }
        contracts:
          files: ["**/runtime/model/**", "**/runtime/broker/*.go", "!$test"]
          list-mode: lax
          allow: [github.com/flowd/flowd/plugins/api]
          deny:
            - { pkg: github.com/flowd/flowd, desc: contracts import only plugins/api }
        runtime:
          files: ["**/runtime/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/flowd/flowd/plugins/api
            - github.com/flowd/flowd/runtime
          deny:
            - { pkg: github.com/flowd/flowd, desc: the runtime is handed all else }
            - { pkg: google.golang.org/grpc, desc: gRPC belongs to plugins/ }
        hcl:
          files: ["**/hcl/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/flowd/flowd/hcl
            - github.com/flowd/flowd/plugins/api
            - github.com/flowd/flowd/runtime/model
          deny:
            - { pkg: github.com/flowd/flowd, desc: the loader only builds a model }
        embedded:
          files: ["**/embedded/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/flowd/flowd/embedded
            - github.com/flowd/flowd/plugins/api
            - github.com/flowd/flowd/runtime/bridge
            - github.com/flowd/flowd/runtime/broker
            - github.com/flowd/flowd/runtime/descriptors
          deny:
            - { pkg: github.com/flowd/flowd, desc: the store only implements runtime/broker and the gateway only calls runtime/bridge }
        only-hcl-reads-hcl:
          files: ["!**/hcl/**", "!$test"]
          deny:
            - { pkg: github.com/hashicorp/hcl, desc: HCL belongs to hcl/ }
            - { pkg: github.com/zclconf/go-cty, desc: cty belongs to hcl/ }
        only-embedded-speaks-nats:
          files: ["!**/embedded/**", "!**/tests/**", "!$test"]
          deny:
            - { pkg: github.com/nats-io, desc: NATS belongs to embedded/ }

formatters:
  enable: [gofmt, goimports]
