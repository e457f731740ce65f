#!/usr/bin/env bash
set -euo pipefail

fail() {
  echo "$1" >&2
  exit 1
}

cmp -s flags/registry.py original/registry.py.txt || fail "the source was changed"

# Cached bytecode could stand in for a mutant of the same size.
export PYTHONDONTWRITEBYTECODE=1
find . -name __pycache__ -prune -exec rm -r {} +

run_tests() {
  python3 -m unittest discover --quiet
}

run_tests
python3 orders.py

mutations=(
  's/if name in OVERRIDES:/if name in OVERRIDES and "FLAG_" + name.upper() not in os.environ:/'
  's/if setting is not None:/if False:/'
  's/if name in DEFAULTS:/if False:/'
  's/return sorted(/return list(/'
  's/ if enabled(name))/)/'
)
for mutation in "${mutations[@]}"; do
  sed "$mutation" original/registry.py.txt >flags/registry.py
  if run_tests >/dev/null 2>&1; then
    fail "the tests miss this mutant: $mutation"
  fi
done
