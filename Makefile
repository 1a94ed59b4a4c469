PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --disable-pip-version-check --no-compile -c constraints.txt
# Modules are compiled when first imported, which is far fewer than are installed.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint docs gpu

demo: .venv/installed
	$(BIN)/harmonium demo

test: .venv/installed-dev
	$(BIN)/pytest -n 2 --dist worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/mkdocs build

# Runs in the environment of $(PYTHON), and installs nothing: docs/how-to/gpu.md says what it needs.
gpu: export PYTHONPATH := src$(if $(PYTHONPATH),:$(PYTHONPATH))
gpu: export HARMONIUM_REQUIRE_TRITON := 1
gpu:
	@$(PYTHON) -c 'import sys, torch; torch.cuda.is_available() or sys.exit("PyTorch sees no CUDA device.")'
	$(PYTHON) -m pytest -m gpu tests/backends tests/distributed/test_gpu_devices.py
	$(PYTHON) benchmarks/gpu.py $(if $(DATA),--data "$(DATA)")

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt .venv/pyvenv.cfg
	$(INSTALL) -e .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt .venv/pyvenv.cfg
	$(INSTALL) -e '.[dev]'
	touch $@ .venv/installed
