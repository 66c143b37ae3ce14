PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
LOWEST := $(VENV)/lowest
MAKERS := .venv-makers
# test-lowest cannot install the dev extra, whose Triton needs a newer torch.
TEST_TOOLS := axe-playwright-python gguf hatchling hypothesis ipykernel markdown-it-py nbclient \
	peft playwright pytest pytest-xdist scipy spaces uv

.PHONY: run test test-quick test-slow test-lowest test-gpu test-arm test-heads lint install

run:
	$(PYTHON) start.py $(ARGS)

test:
	$(PYTHON) start.py test $(ARGS)

test-quick:
	$(PYTHON) start.py test-quick $(ARGS)

test-slow: install
	$(BIN)/python -m pytest -m slow $(ARGS)

# This tests the oldest Python and the oldest dependencies that pyproject.toml allows.
test-lowest: install
	$(BIN)/uv venv --clear --python 3.10 $(LOWEST)
	$(BIN)/uv pip compile --python $(LOWEST) --resolution lowest-direct --no-deps pyproject.toml \
		> $(LOWEST)/pins.txt
	$(BIN)/uv pip install --python $(LOWEST) -r $(LOWEST)/pins.txt -e . $(TEST_TOOLS)
	$(LOWEST)/bin/python -m pytest -m "not slow" $(ARGS)

# This uses the machine's own Python, so it installs nothing and needs no network.
test-gpu: export HF_HUB_OFFLINE = 1
test-gpu:
	$(PYTHON) -m pytest tests/backends/cuda --need-gpu $(ARGS)
	$(PYTHON) -m benchmarks.pass_costs

# This runs under qemu, on Debian. docs/kernels.md lists the parts that ARGS may name.
test-arm: install
	PATH="$(abspath $(BIN)):$$PATH" scripts/test-arm $(ARGS)

# This compares draft heads with their makers' code, which needs Python 3.11. Those packages pin
# other versions of torch and transformers, so they come alone, followed by what they import.
test-heads: install
	$(BIN)/uv pip install --python $(VENV) --target $(MAKERS) --no-deps \
		dflash==0.1.0 specforge==0.2.0 speculators==0.9.0 hs-connectors==0.9.0
	$(BIN)/uv pip install --python $(VENV) --target $(MAKERS) \
		"datasets<=5.1.0" loguru openai pydantic-settings
	$(BIN)/python -m pytest tests/heads $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/mypy

install:
	$(PYTHON) start.py install
