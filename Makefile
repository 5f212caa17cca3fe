PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint tools

demo: .venv/.base
	$(BIN)/wgfuse evolve acrobot

test: lint
	PATH="$$PATH:$(CURDIR)/.tools/bin" $(BIN)/pytest --numprocesses auto --maxprocesses 4

lint: tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	npx --no-install tsc --checkJs

tools:
	sh .ci/system-packages
	sh .ci/llama-cpp
	$(MAKE) --no-print-directory .venv/.dev node_modules/.installed

.venv/.base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	touch $@

.venv/.dev: .venv/.base
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[dev]"
	touch $@

node_modules/.installed: package.json
	npm install --no-package-lock --no-audit --no-fund
	touch $@
