#!/usr/bin/env bash
set -euo pipefail

python3 -m unittest discover --quiet
