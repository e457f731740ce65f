#!/usr/bin/env bash
set -euo pipefail

python3 -m unittest tests.test_hidden tests.test_schedule
