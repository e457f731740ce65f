#!/usr/bin/env bash
set -euo pipefail

node --test test/cache.test.js test/hidden.test.js
