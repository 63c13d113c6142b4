#!/usr/bin/env bash
# Usage: with_server.sh SERVER_PROGRAM COMMAND...
# Runs COMMAND with TENSORKEEP_SERVER naming a fresh server on loopback.

set -euo pipefail

scratch=$(mktemp -d)
mkfifo "$scratch/output"
"$1" --data-dir "$scratch/data" --listen 127.0.0.1:0 \
  --metrics-listen 127.0.0.1:0 >"$scratch/output" &
server=$!
trap 'kill "$server" || true; wait; rm -rf "$scratch"' EXIT

exec 3<"$scratch/output"
line=
until [[ $line == "listening on "* ]]; do read -r line <&3; done
TENSORKEEP_SERVER=${line#listening on } "${@:2}"
