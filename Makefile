PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
LOWEST := $(VENV)/lowest
# Not the dev extra, whose Triton goes with a newer torch.
TEST_TOOLS := axe-playwright-python hatchling hypothesis playwright pytest scipy spaces

.PHONY: run test test-slow test-lowest test-gpu lint browser

run: $(VENV)/.installed
	$(BIN)/python app.py $(ARGS)

test: $(VENV)/.installed-dev browser
	$(BIN)/python -m pytest -m "not slow" -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder $(ARGS)

test-slow: $(VENV)/.installed-dev browser
	$(BIN)/python -m pytest -m slow $(ARGS)

# The oldest Python and the oldest dependencies that pyproject.toml allows.
test-lowest: $(VENV)/.installed-dev browser
	$(BIN)/uv venv --clear --python 3.10 $(LOWEST)
	$(BIN)/uv pip compile --python $(LOWEST) --resolution lowest-direct --no-deps pyproject.toml \
		> $(LOWEST)/pins.txt
	$(BIN)/uv pip install --python $(LOWEST) -r $(LOWEST)/pins.txt -e . $(TEST_TOOLS)
	$(LOWEST)/bin/python -m pytest -m "not slow" $(ARGS)

# With the machine's own Python: it installs nothing, and needs no network.
test-gpu: export HF_HUB_OFFLINE = 1
test-gpu:
	$(PYTHON) -m pytest tests/cuda --need-gpu $(ARGS)
	$(PYTHON) -m benchmarks.pass_costs

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/mypy

# The page's tests use the system's Chromium, or else Playwright's own.
browser: $(VENV)/.installed-dev
	@if command -v chromium >/dev/null || command -v chromium-browser >/dev/null; then :; \
	elif [ "$$(id -u)" = 0 ] && grep -qx ID=debian /etc/os-release; then \
		apt-get update && apt-get install -y chromium; \
	else $(BIN)/playwright install chromium; fi

$(VENV)/.installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -r requirements.txt -e .
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(BIN)/python -m pip install -e '.[dev]'
	touch $@
