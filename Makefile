VERSION ?= $(shell packaging/version.sh 2>/dev/null || echo dev)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
# gRPC's trace pages use text/template, and with that in a program the linker keeps every exported method: 5 MB more.
GO_BUILD = CGO_ENABLED=0 go build -tags grpcnotrace
# The race detector needs a C compiler on Linux; without one, tests run without it.
RACE ?= $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)
LISTEN ?= 127.0.0.1:8081
FUZZTIME ?= 5m
FUZZ ?= .
FUZZPKG ?= ./...

.PHONY: build daemon connectors run dist test fuzz test-install lint lint-shell lint-console docs bench cluster sweep chaos clean

build: daemon connectors

daemon:
	$(GO_BUILD) -ldflags '-X main.version=$(VERSION)' -o bin/flowd ./cmd/flowd
	$(GO_BUILD) -o bin/ ./cmd/flowd-plugin-redact
	$(GO_BUILD) -o bin/flowd-plugin-upper ./examples/plugins/upper

connectors:
	$(GO_BUILD) -o bin/ ./cmd/flowd-plugin-...

run: daemon
	@echo
	@echo "Try this in another terminal, and stop flowd with Ctrl-C:"
	@echo
	@echo "  curl -d '{\"id\": 1, \"total\": 10.50, \"customer\": {\"email\": \"ada@example.com\"}}' http://$(LISTEN)/orders"
	@echo
	@exec bin/flowd run examples/flows/quickstart --var listen=$(LISTEN)

# Three NATS servers and two daemons on loopback, until Ctrl-C.
cluster: daemon
	@exec examples/cluster/run.sh

# Archives, Debian packages and their checksums, in dist/. See docs/install.md.
dist: GO_BUILD += -trimpath
dist:
	GO_BUILD='$(GO_BUILD)' packaging/dist.sh $(VERSION) $(PLATFORMS)

test:
	go test $(RACE) -count=1 ./...

# Installs what `make dist` left, and by `go install`, in a sandbox. It needs Debian and root.
test-install:
	tests/install/run.sh $(VERSION)

# Runs each fuzz target in turn. To narrow it: make fuzz FUZZPKG=./hcl/... FUZZ=JSON FUZZTIME=30s
# An input that fails is saved in its package's testdata/fuzz, where make test runs it.
fuzz:
	@listed=$$(go test -list '^Fuzz' $(FUZZPKG)) || { echo "$$listed"; exit 1; }; \
	targets=$$(echo "$$listed" | awk '/^Fuzz/ && /$(FUZZ)/ { names[n++] = $$1 } /^ok/ { while (n) print $$2 ":" names[--n] }'); \
	[ -n "$$targets" ] || { echo "No fuzz target in $(FUZZPKG) matches $(FUZZ)."; exit 1; }; \
	for target in $$targets; do \
		echo "== $$target"; \
		go test $${target%:*} -run '^$$' -fuzz "^$${target#*:}\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 10x || failed="$$failed $$target"; \
	done; \
	[ -z "$$failed" ] || { echo "Failed:$$failed"; exit 1; }

lint: lint-console lint-shell
	golangci-lint run ./...
	ruff check --no-cache && ruff format --no-cache --check
	cd plugins/python && mypy --cache-dir=/dev/null

lint-shell:
	shellcheck .ci/run examples/cluster/run.sh packaging/*.sh packaging/deb/p* plugins/protocol/*.sh tests/*/*.sh

lint-console:
	cd .ci/web && npm ci --no-audit --no-fund && npm run lint

# Writes docs/reference from the specs of the components.
docs:
	go test ./cmd/flowd ./tests/connectors -count=1 -run TestReferenceIsCurrent -write-docs

# SLOW_DISK=1 adds 1 ms to each fsync of the benchmark or the sweep, and of all that they start.
# strace stops a thread at every call until it makes a traced one, and each of Go's starts with sigaltstack.
SLOW_SYNC = strace -f --seccomp-bpf -qq -o /dev/null -e trace=fsync,fdatasync,sigaltstack -e inject=fsync,fdatasync:delay_exit=1000
RUN_BENCH = go run $(if $(SLOW_DISK),-exec '$(SLOW_SYNC)') ./tests/bench

# Times each part of flowd at three sizes. SWEEP takes flags, as in SWEEP='-only codec'.
sweep: daemon
	$(RUN_BENCH) sweep -flowd bin/flowd $(SWEEP)

# BENTO is the path of a Bento binary to compare with. CHART=docs/speed.svg draws the README's chart. See docs/performance.md.
bench: build
	$(RUN_BENCH) -flowd bin/flowd $(if $(BENTO),-bento $(BENTO)) $(if $(CHART),-chart $(CHART)) $(BENCH)

# The long fault campaign. CHAOS takes flags, as in CHAOS='-seed 7 -kills 100'. See docs/reliability.md.
chaos:
	CGO_ENABLED=0 go test ./tests/chaos -count=1 -timeout=0 -parallel=3 -v -long $(CHAOS)

clean:
	rm -rf bin dist
