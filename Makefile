# Each target first installs what it lacks: see scripts/setup.

VENV ?= .venv
BIN := $(VENV)/bin
SERVERS := etcd minio mysql-8.4
CHECKERS := buf compose helm kubernetes promtool
TOOLS := $(or $(TEST_SERVERS),.servers)
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

.PHONY: help demo test test-full chaos simulate bench lint unit-rust setup install-dev install-release
# Cargo uses every core by itself, and the steps share one target folder.
.NOTPARALLEL:

help:
	@echo "make demo       mirror a live Postgres, query the mirror, and check it"
	@echo "make test       lint, then run every test (ARGS='-k cron' goes to pytest)"
	@echo "make test-full  the same, with the big cases at full size and then on a cluster"
	@echo "make chaos      kill, pause and cut off the real programs (FAULTS=150 in each mode)"
	@echo "make simulate   the same in simulation (SEEDS=0..100000)"
	@echo "make bench      time each workload beside its limit (ONLY=w1 picks one)"

demo: install-release
	@PYTHONPATH=tests $(BIN)/python scripts/demo.py

test: lint unit-rust install-dev
	@scripts/setup-servers $(SERVERS) $(CHECKERS)
	$(PYTEST) $(ARGS)

test-full: lint unit-rust install-dev
	@scripts/setup-servers $(SERVERS) $(CHECKERS) mysql-8.0 postgres-13 postgres-18
	$(PYTEST) --full --timeout 3600 $(ARGS)
	$(PYTEST) --cluster $(ARGS)

chaos: install-release
	@scripts/setup-servers $(SERVERS)
	FAULTS=$(or $(FAULTS),150) $(BIN)/pytest tests/chaos --timeout 3600 --capture no $(ARGS)

simulate: setup
	SEEDS=$(or $(SEEDS),0..100000) cargo test --locked --release --workspace --lib simulation::cluster

bench: install-release
	@scripts/setup $(VENV) bench
	@scripts/setup $(TOOLS)/peers peers
	@scripts/setup-servers $(SERVERS)
	cargo build --locked --release -p tabletide -p tabletide-worker --example phantom
	PYTHONPATH=tests $(BIN)/python -m bench $(ONLY) $(ARGS)

lint: setup
	@scripts/setup-linters
	@scripts/setup-servers cargo-deny cargo-machete
	cargo fmt --all --check
	$(TOOLS)/cargo-deny/bin/cargo-deny --locked check bans licenses sources
	$(TOOLS)/cargo-machete/bin/cargo-machete
	cargo clippy --locked --workspace --all-targets -- -D warnings
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

unit-rust: setup
	cargo test --locked --workspace

setup:
	@scripts/setup $(VENV)

install-dev install-release: install-%: setup
	@scripts/install-wheel $(VENV) $*
