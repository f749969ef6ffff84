# Each target first installs what it lacks: see scripts/setup.

VENV ?= .venv
BIN := $(VENV)/bin
SERVERS := minio mysql-8.4
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

.PHONY: help demo test test-full bench lint unit-rust setup install-dev install-release
# Cargo uses every core by itself, and the steps share one target folder.
.NOTPARALLEL:

help:
	@echo "make demo       mirror a live Postgres, query the mirror, and check it"
	@echo "make test       lint, then run every test (ARGS='-k cron' goes to pytest)"
	@echo "make test-full  the same, with the big cases at full size and more server versions"
	@echo "make bench      time each workload beside its limit (ONLY=w1 picks one)"

demo: install-release
	@PYTHONPATH=tests $(BIN)/python scripts/demo.py

test: lint unit-rust install-dev
	@scripts/setup-servers $(SERVERS)
	$(PYTEST) $(ARGS)

test-full: lint unit-rust install-dev
	@scripts/setup-servers $(SERVERS) mysql-8.0 postgres-18
	$(PYTEST) --full --timeout 3600 $(ARGS)

bench: install-release
	@scripts/setup $(VENV) bench
	@scripts/setup-servers $(SERVERS)
	PYTHONPATH=tests $(BIN)/python -m bench $(ONLY) $(ARGS)

lint: setup
	@scripts/setup-linters
	cargo fmt --all --check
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
