name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: Swatinem/rust-cache@v2
        with:
          cache-directories: ~/.cache/errand
      - run: scripts/test

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: docker build --tag errand .
      - name: The image answers a run with its python tool, and not as root
        run: |
          docker run --rm --interactive --read-only --tmpfs /tmp --cap-drop ALL \
            --entrypoint python3 errand - <tests/deployment/image.py
