#!/usr/bin/env bash
set -euo pipefail

node --test test/hidden.test.js test/version.test.js
