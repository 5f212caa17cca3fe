PYTHON ?= python3
BIN := .venv/bin

# Many containers set this, and each process that a test starts would compile NumPy and PyTorch anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test docs lint bytecode tools llama-cpp

demo: .venv/.base
	$(BIN)/wgfuse evolve acrobot

# One more than the cores, as many tests wait for a server or a browser. One can reach 9 GB.
WORKERS ?= $(shell echo $$(($$(getconf _NPROCESSORS_ONLN) > 2 ? 4 : 3)))

test: tools
	$(MAKE) --no-print-directory --jobs lint docs bytecode
	PATH="$$PATH:$(CURDIR)/.tools/bin" $(BIN)/pytest --numprocesses $(WORKERS) --dist worksteal

# A broken link, a missing anchor or a page that is not in the navigation fails the build.
docs: .venv/.docs
	$(BIN)/mkdocs build --strict

lint: tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	npx --no-install tsc --checkJs
	npx --no-install prettier --log-level warn --check "src/**/*.js"

# Python compiles what the tests import while mypy runs, and not once in each worker afterwards.
bytecode:
	$(BIN)/python -c "from transformers import AutoModelForCausalLM, LlamaForCausalLM"
	$(BIN)/pytest --collect-only >/dev/null || true

tools:
	sh .ci/system-packages
	$(MAKE) --no-print-directory --jobs .venv/.dev node_modules/.installed llama-cpp

llama-cpp:
	sh .ci/llama-cpp

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	touch $@

.venv/.docs: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[docs]"
	touch $@

# The pip that comes with Python 3.11 takes nearly twice as long over these packages.
.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --upgrade pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile --editable ".[dev]"
	touch $@ .venv/.docs

node_modules/.installed: package.json
	npm install --no-package-lock --no-audit --no-fund
	touch $@
