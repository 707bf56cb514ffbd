PYTHON ?= $(shell command -v python3.14 || echo python3)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
CHECK_PYTHON := import sys; sys.version_info >= (3, 14) or \
	sys.exit("earmark needs Python 3.14. Try: make PYTHON=python3.14")

.PHONY: demo test lint docs setup starter

demo: .venv/.train
	$(BIN)/earmark demo

test: setup
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses=logical --maxprocesses=4 --dist=loadfile

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: setup
	$(BIN)/mkdocs build --strict

setup: .venv/.dev

# Retrains the built-in model: make starter ESC10=path/to/esc10
starter: .venv/.train
	$(BIN)/earmark train "$(ESC10)" -o runs/starter --overwrite --credit \
		"Trained on ESC-10 by K. J. Piczak, CC BY 3.0, https://github.com/karolpiczak/ESC-50"
	cp runs/starter/model.onnx src/earmark/inference/starter.onnx

# A .venv that a failed or too old Python left behind is made again.
.venv/.train .venv/.dev: .venv/.%: pyproject.toml constraints.txt
	@$(BIN)/python -c '$(CHECK_PYTHON); import pip' 2>/dev/null || \
		{ $(PYTHON) -c '$(CHECK_PYTHON)' && $(PYTHON) -m venv --clear .venv; }
	@echo "Installing into .venv; the first time takes a few minutes."
	$(INSTALL) ".[$*]"
	touch $@
