name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
          cache: pip
          cache-dependency-path: |
            pyproject.toml
            requirements.txt

      - name: Keep the tests' models
        uses: actions/cache@v4
        with:
          path: ~/.cache/huggingface/hub
          key: models-${{ hashFiles('tests/support.py') }}
          restore-keys: models-

      # PyPI's torch brings several GB of CUDA. The Makefile keeps what .venv already holds.
      - name: Install torch for CPUs
        run: |
          python3 -m venv .venv
          .venv/bin/pip install --no-compile --no-deps \
            --index-url https://download.pytorch.org/whl/cpu "$(grep '^torch==' requirements.txt)"

      # The tests take the first chromium on PATH. Ubuntu's may be a snap, which has a /tmp of its own.
      - name: Use the runner's Chrome
        run: |
          chrome=$(command -v google-chrome)
          mkdir "$RUNNER_TEMP/browser"
          ln -s "$chrome" "$RUNNER_TEMP/browser/chromium"
          echo "$RUNNER_TEMP/browser" >> "$GITHUB_PATH"

      - run: .ci/run
