PYTHON ?= $(shell command -v python3.14 || echo python3)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
CHECK_PYTHON := import sys; sys.version_info >= (3, 14) or \
	sys.exit("earmark needs Python 3.14. Try: make PYTHON=python3.14")

.PHONY: demo test lint docs setup starter

demo: .venv/.train
	$(BIN)/earmark demo

test: setup examples/browser/node_modules
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses=logical --maxprocesses=4 --dist=loadfile

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: setup
	$(BIN)/mkdocs build --strict

setup: .venv/.dev

# Without npm, the test of the browser example is skipped.
examples/browser/node_modules: examples/browser/package.json
	if command -v npm >/dev/null; then npm install --silent --prefix $(@D) && touch $@; fi

# Distils the built-in model again, as pretraining/README.md describes.
WORK := runs/pretraining
starter: .venv/.train
	$(BIN)/python pretraining/download.py $(WORK)
	$(BIN)/python pretraining/corpus.py $(WORK) "$(YAMNET)" --exclude $(TEST_SETS)
	$(BIN)/python pretraining/distil.py $(WORK) "$(YAMNET)" $(WORK)/base.safetensors
	$(BIN)/python pretraining/release.py $(WORK) "$(YAMNET)" $(WORK)/base.safetensors

# A .venv that a failed or too old Python left behind is made again.
.venv/.train .venv/.dev: .venv/.%: pyproject.toml constraints.txt
	@$(BIN)/python -c '$(CHECK_PYTHON); import pip' 2>/dev/null || \
		{ $(PYTHON) -c '$(CHECK_PYTHON)' && $(PYTHON) -m venv --clear .venv; }
	@echo "Installing into .venv; the first time takes a few minutes."
	$(INSTALL) ".[$*]"
	touch $@
