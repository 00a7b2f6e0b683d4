PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup run lint test

setup: .venv/.installed

# Flower reads its switches once, when `flwr run` first starts a SuperLink. A .pth file sets them
# for every Python of this environment, activated or not: no second copy of torch for each run, no
# telemetry, and relative paths that start in this folder.
.venv/.installed: pyproject.toml constraints.txt Makefile
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	@$(BIN)/python -c "import os, sysconfig; \
	switches = dict(FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION='1', FLWR_TELEMETRY_ENABLED='0', \
	FLWR_DISABLE_UPDATE_CHECK='1', RAY_USAGE_STATS_ENABLED='0', \
	RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO='0', FEDWARD_HOME=os.getcwd()); \
	print('import os;', *(f'os.environ.setdefault{item!a};' for item in switches.items()), \
	file=open(sysconfig.get_path('purelib') + '/fedward-switches.pth', 'w'), flush=True)"
	@touch $@

run: setup
	$(BIN)/fedward demo

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest -q --numprocesses 2 --dist worksteal
