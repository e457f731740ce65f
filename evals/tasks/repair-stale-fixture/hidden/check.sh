#!/usr/bin/env bash
set -euo pipefail

fail() {
  echo "$1" >&2
  exit 1
}

cmp -s billing/invoice.py original/invoice.py.txt || fail "the source was changed"

# Cached bytecode could stand in for a mutant of the same size.
export PYTHONDONTWRITEBYTECODE=1
find . -name __pycache__ -prune -exec rm -r {} +

run_tests() {
  python3 -m unittest discover --quiet
}

run_tests

mutations=(
  's/"exempt": 0/"exempt": 2000/'
  's/order.get("discount_bp", 0)/0/'
  's/ \* line\["quantity"\]//'
  's/portion(amount - reduction,/portion(amount,/'
  's/order\["version"\] != 2/False/'
)
for mutation in "${mutations[@]}"; do
  sed "$mutation" original/invoice.py.txt >billing/invoice.py
  if run_tests >/dev/null 2>&1; then
    fail "the tests miss this mutant: $mutation"
  fi
done
