# Common tasks for contributors. `make` alone lists them, and CONTRIBUTING.md says when to use each.

# Build as .ci/run does, so that both share one build cache.
export CGO_ENABLED := 0
export GOFLAGS := $(GOFLAGS) -trimpath -gcflags=all=-dwarf=false

# PKG narrows check and test, as in `make check PKG=./internal/broker/...`.
PKG ?= ./...
# ARGS goes to the benchmark, as in `make bench ARGS='--quick --case notify-rate'`.
ARGS ?=

.PHONY: help build test check ci generate bench

help:
	@echo 'make build      build the four programs into bin/'
	@echo 'make test       run the tests of the main module'
	@echo 'make check      quick check: format, vet, lint and the short tests'
	@echo 'make ci         full check (.ci/run); as root, it installs Debian packages'
	@echo 'make generate   regenerate the protobuf code, the example settings and the reference pages'
	@echo 'make bench      run the benchmark'

build:
	go build -o bin/ ./cmd/...

test:
	go test $(PKG)

check:
	@unformatted=$$(gofmt -l .) && if [ -n "$$unformatted" ]; then printf 'run gofmt -w on:\n%s\n' "$$unformatted" >&2; exit 1; fi
	go vet $(PKG)
	lint=$$(go -C tools/lint tool -n golangci-lint) && "$$lint" run $(PKG)
	go test -short -vet=off $(PKG)

ci:
	.ci/run

generate:
	proto/generate
	go test -count=1 ./internal/app/config ./pkg/server -run 'Docs|Example|Page|Settings' -update

bench:
	go run ./bench $(ARGS)
