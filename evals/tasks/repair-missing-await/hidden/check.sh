#!/usr/bin/env bash
set -euo pipefail

fail() {
  echo "$1" >&2
  exit 1
}

cmp -s src/accounts.js original/accounts.js.txt || fail "the source was changed"

run_tests() {
  node --test
}

run_tests

mutations=(
  's/return this.#balances.has(name)/return false/'
  's/balance - cents/balance/'
  '/insufficient funds/d'
  's/cents <= 0/cents < 0/'
  '/already open/d'
)
for mutation in "${mutations[@]}"; do
  sed "$mutation" original/accounts.js.txt >src/accounts.js
  if run_tests >/dev/null 2>&1; then
    fail "the tests miss this mutant: $mutation"
  fi
done
