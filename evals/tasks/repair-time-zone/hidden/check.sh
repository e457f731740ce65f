#!/usr/bin/env bash
set -euo pipefail

fail() {
  echo "$1" >&2
  exit 1
}

cmp -s src/dispatch.js original/dispatch.js.txt || fail "the source was changed"

run_tests() {
  node --test
}

for zone in UTC Asia/Tokyo; do
  TZ=$zone run_tests
done

# West of UTC, midnight falls on the day before, which shows up any use of local time.
export TZ=America/Los_Angeles
run_tests

mutations=(
  's/>= CUTOFF_HOUR/> CUTOFF_HOUR/'
  's/ || date.getUTCDay() === 6//'
  's/orderedAt.getUTCHours/orderedAt.getHours/'
  's/DAYS\[day.getUTCDay/DAYS[day.getDay/'
)
for mutation in "${mutations[@]}"; do
  sed "$mutation" original/dispatch.js.txt >src/dispatch.js
  if run_tests >/dev/null 2>&1; then
    fail "the tests miss this mutant: $mutation"
  fi
done
