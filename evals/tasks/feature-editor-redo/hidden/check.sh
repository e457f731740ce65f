#!/usr/bin/env bash
set -euo pipefail

cargo test --offline --quiet --test hidden
