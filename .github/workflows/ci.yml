name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    container:
      # .ci/run installs Debian 12's packages. Ubuntu's are no substitute: its chromium is a snap.
      image: golang:1.26-bookworm
      # The NAT tests and the fault run create network namespaces and firewall rules, which takes --privileged.
      # --init reaps the processes that those tests leave without a parent.
      options: --privileged --init
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      # The checkout belongs to the runner's user, and go build fails if Git refuses to read it as root.
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run

  # In the container above, deploy/test skips its Compose and systemd runs. They need a Docker engine that
  # shares their network and their files, so this job runs them directly on the runner.
  deployment:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
          cache: false # the tests run as root, which has its own caches
      - name: Install Prometheus
        run: |
          sudo apt-get update -qq
          sudo apt-get install -qq -y --no-install-recommends prometheus
          command -v promtool || sudo apt-get install -qq -y promtool # some releases package it separately
      - run: sudo git config --system --add safe.directory "$GITHUB_WORKSPACE"
      # Without this step, an engine that does not answer would make deploy/test skip the runs and pass.
      - run: sudo docker info
      - run: sudo env "PATH=$PATH" CGO_ENABLED=0 deploy/test
