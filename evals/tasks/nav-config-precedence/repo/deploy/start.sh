#!/usr/bin/env bash
set -euo pipefail

export JOBS_PROFILE=prod
export JOB_TIMEOUT=900
export JOBS_GRACE=20
export JOBS_RETRIES=2

exec python3 -m jobs.worker
