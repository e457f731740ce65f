#!/usr/bin/env bash
set -euo pipefail

# Only the last non-blank line counts. Spacing and Markdown emphasis are ignored.
last=$(tr -d ' \t\r`*' <"$ANSWER_FILE" | awk 'NF { line = $0 } END { print line }')
[[ "$last" == 'ANSWER:billing/segments.py::for_trade' ]]
