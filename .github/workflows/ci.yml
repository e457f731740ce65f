name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

env:
  # The `rust-version` of Cargo.toml.
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal -c clippy -c rustfmt
      # The tests clear the environment, and then find only the default toolchain.
      - run: rustup default "$RUSTUP_TOOLCHAIN"
      - uses: Swatinem/rust-cache@v2
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Allow the user namespaces that the sandbox tests use
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  macos:
    runs-on: macos-15
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - uses: Swatinem/rust-cache@v2
      - run: cargo build --locked
      - name: Try the sandbox
        run: .github/try-sandbox "$PWD/target/debug/codeagent" "$RUNNER_TEMP/sandbox"
      - if: ${{ !cancelled() }}
        run: cargo test --locked --lib

  release:
    if: github.ref_type == 'tag'
    needs: check
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: scripts/release
      - name: Start it in plain images
        run: |
          tar -xzf target/dist/*.tar.gz --strip-components=1 -C "$RUNNER_TEMP"
          for image in debian:stable-slim ubuntu:latest alpine:latest; do
            docker run --rm -v "$RUNNER_TEMP/bin:/release:ro" "$image" /release/codeagent --version
          done
      - uses: actions/upload-artifact@v4
        with:
          name: codeagent
          path: target/dist
