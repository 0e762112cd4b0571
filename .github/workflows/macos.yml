# Builds and tests on a real Mac, as a user would: with Homebrew's packages, and then from the formula.
name: macOS

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: macos-15
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Build
        run: make
      - name: Test the kernels and the engine
        run: |
          scripts/install-packages.sh test
          cmake --preset test
          cmake --build --preset test --target compute_test
          build/tests/compute_test
      - name: Run a checkup
        run: build/bin/llm-dyno checkup

  formula:
    runs-on: macos-15
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - run: git checkout -B main
      - run: brew tap local/llm-dyno "$PWD"
      - run: brew install --HEAD local/llm-dyno/llm-dyno
      - run: brew test --HEAD local/llm-dyno/llm-dyno
