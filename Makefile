PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo test lint chaos bench wheel pins check-python

demo: $(INSTALLED)
	BANKWATCH_HOME=.demo $(BIN)/bankwatch demo

test: $(INSTALLED)
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# kill -9 at 50 points, and 12 draws of faults over simulated months; `make test` tries a few of each.
chaos: $(INSTALLED)
	KILL_POINTS=50 CHAOS_SEEDS=12 $(BIN)/pytest -n 2 --dist worksteal tests/service/test_kills.py tests/service/test_chaos.py tests/service/test_months.py

bench: $(INSTALLED)
	status=0; for script in benchmarks/bench_*.py; do \
	$(BIN)/python -m benchmarks.$$(basename $$script .py) || status=1; done; exit $$status

# Build the wheel, install it into a clean environment, and run its demo outside the checkout.
wheel: $(INSTALLED)
	rm -rf dist && $(BIN)/python -m build --wheel
	clean=$$(mktemp -d) && trap 'rm -rf "$$clean"' EXIT && $(PYTHON) -m venv "$$clean/venv" \
	&& "$$clean/venv/bin/pip" install --quiet --constraint constraints.txt dist/*.whl \
	&& cd "$$clean" && test -s "$$(BANKWATCH_HOME=home venv/bin/bankwatch demo)"

# Pin the latest releases. The first line makes pip fail rather than compile a package that has no wheel.
pins: check-python
	clean=$$(mktemp -d) && trap 'rm -rf "$$clean"' EXIT && $(PYTHON) -m venv "$$clean" \
	&& "$$clean/bin/pip" install --only-binary :all: '.[dev]' \
	&& { echo '--only-binary :all:'; "$$clean/bin/pip" freeze --exclude bankwatch; } > constraints.txt

check-python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 15) or sys.exit("bankwatch needs Python 3.15 or newer, and \
	$(PYTHON) is %d.%d. Name another with: make PYTHON=python3.15" % sys.version_info[:2])'

$(INSTALLED): pyproject.toml constraints.txt | check-python
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	touch $@
