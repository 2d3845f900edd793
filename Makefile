PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: install demo test faults gpu lint

install: .venv/.installed

# pip backtracks for many minutes over the versions that s3fs pins, where uv takes seconds.
.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/python jobs/pretrain.py --workers 2 --device cpu

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile

faults: install
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -s -m 'slow or long' tests/faults

gpu: install
	$(BIN)/pytest -q tests/test_cuda.py
	$(BIN)/python -m benchmarks.gpu

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
