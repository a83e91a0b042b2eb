BIN := .venv/bin
PYTEST := $(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder

.PHONY: setup demo test test-system lint benchmark

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt .python-version
	scripts/create-venv
	touch $@

demo: setup
	$(BIN)/coleman demo

test: setup
	$(PYTEST) -m 'not system'

test-system: setup
	$(PYTEST) -m system

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: setup
	$(BIN)/python -m benchmarks
