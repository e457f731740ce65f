#!/usr/bin/env bash
set -euo pipefail

for seed in 1 2 3; do
  PYTHONHASHSEED=$seed python3 -m unittest discover --quiet
done
