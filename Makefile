SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DEFAULT_GOAL := help
export CGO_ENABLED := 0

PREFIX ?= $(HOME)/.local
PACKAGES ?= ./...
STACK ?= perch
FUZZTIME ?= 1m
COUNT ?= 1
# The seed of the property tests. 0 takes a new one each time.
export RAPID_SEED ?= 1

.PHONY: help dev build install test race fuzz integration lint bench cost picture deploy dist

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / {printf "  make %-12s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

dev: build ## Run Perch on this machine; pass flags as ARGS="--port 4000"
	@exec bin/perch serve $(ARGS)

build: ## Build bin/perch
	go build -ldflags '-s -w' -o bin/perch ./localdev/cmd/perch

install: build ## Install perch in PREFIX/bin (~/.local/bin)
	install -d "$(DESTDIR)$(PREFIX)/bin"
	install -m 755 bin/perch "$(DESTDIR)$(PREFIX)/bin/perch"

# The linker and the tests are short processes, which would spend much of their time collecting garbage. Many
# tests wait for other processes, so each core gets two packages. `make lint` runs vet.
GO_TEST = GOGC=400 go test -vet=off -p $$((2 * $$(getconf _NPROCESSORS_ONLN)))

test: ## Run the tests that need only Go
	$(GO_TEST) $(PACKAGES)

# SQLite's C, translated to Go, is not instrumented: that is slow, and its memory is outside Go's heap, where the
# detector does not look. The driver around it is. By default, each test binary would sleep for a second as it ends.
race: ## Run them COUNT times (1) with the race detector, which needs a C compiler
	CGO_ENABLED=1 GORACE=atexit_sleep_ms=0 $(GO_TEST) -race -gcflags 'github.com/ncruces/go-sqlite3-wasm/...=-race=false' \
		-count $(COUNT) -timeout 30m $(PACKAGES)

# go test fuzzes one target of one package at a time. A failure does not keep the others from running.
fuzz: ## Run every fuzz target for FUZZTIME (1m)
	@targets=$$(go test -list '^Fuzz' $(PACKAGES) | awk '/^Fuzz/ {found[n++] = $$1} /^ok/ {while (n) print $$2, found[--n]}'); \
	[[ $$targets ]] || { echo "There is no fuzz target in $(PACKAGES)" >&2; exit 1; }; \
	failed=; \
	while read -r package target; do \
		echo "== $$package $$target"; \
		go test "$$package" -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 1s </dev/null || failed+=" $$package:$$target"; \
	done <<<"$$targets"; \
	[[ ! $$failed ]] || { echo "Failed:$$failed" >&2; exit 1; }

integration: ## Run the tests that need Python, Node, a browser or the model
	source .ci/env.sh; go test -tags integration -count 1 -timeout 30m -run '^TestIntegration' $(PACKAGES)

# The linter's cache names files by their full path, and reads nolint comments
# from there, so two checkouts cannot share one.
lint: ## Check the Go code and template.yaml
	source .ci/tools.sh; linter=$$(install_linter); \
		GOLANGCI_LINT_CACHE="$$CI_CACHE/lint/$$(pwd -P | cksum | cut -d ' ' -f 1)" "$$linter" run --timeout 30m $(PACKAGES)
	source .ci/tools.sh; sam=$$(install_sam); "$$sam/cfn-lint" template.yaml

bench: ## Measure the figures in docs/performance.md
	source .ci/env.sh; go test -tags integration -p 1 -timeout 60m -run '^$$' -bench . -benchtime 1x $(PACKAGES)

cost: ## Count calls and units again, and rewrite the tables in docs/cost.md
	go test -count 1 ./infra/cost -update

picture: ## Take docs/dashboard.png again, from the demo
	source .ci/tools.sh; source .ci/parts/browser.sh; \
		PERCH_TEST_SCREENSHOTS="$$PWD/docs" go test -tags integration -count 1 -run '^TestIntegrationDemoFirstScreen$$' ./web

deploy: ## Deploy to AWS, or upgrade; STACK=name PARAMS="AlarmEmail=you@example.com"
	@go run ./infra/deploy $(STACK) $(PARAMS)

dist: ## Build archives, .deb files and checksums for every system, in dist/
	source .ci/tools.sh; goreleaser=$$(install_goreleaser); "$$goreleaser" release --snapshot --clean $(ARGS)
