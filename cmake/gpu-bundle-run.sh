#!/usr/bin/env bash
# Usage: run [--size SIZE]
#        run PROGRAM [ARGUMENT...]
# Runs every GPU test and then the benchmark, going on past failures, within
# five minutes. It fails if any does, or if there is no GPU. The second form
# runs one program of bin/, such as tensorkeep-server.
#   --size  of the benchmark's model (default 1GiB)

set -uo pipefail
bundle=$(dirname "$(readlink -f "$0")")

# The bundle's libraries are for its own programs only.
launch=(env "LD_LIBRARY_PATH=$bundle/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
  TENSORKEEP_REQUIRE_GPU=1)

if (($# > 0)) && [[ -f $bundle/bin/$1 ]]; then
  exec "${launch[@]}" "$bundle/bin/$1" "${@:2}"
elif (($# > 0)) && [[ $# != 2 || $1 != --size ]]; then
  sed -n '2,/^$/s/^# \?//p' "$0"
  [[ $1 == -h || $1 == --help ]]
  exit
fi

# A slow program leaves at least this much time to each one after it.
readonly total_seconds=290 test_seconds=60 bench_seconds=75

# What a killed program leaves behind goes too.
TMPDIR=$(mktemp -d) || exit
export TMPDIR
trap 'rm -rf "$TMPDIR"' EXIT
trap 'exit 130' INT
log=$TMPDIR/log
ulimit -c 0

failures=()
summary=()

# run_until SECOND PROGRAM [ARGUMENT...]: its output goes to $log.
run_until() {
  timeout --foreground --kill-after 5 $(($1 > SECONDS ? $1 - SECONDS : 1)) \
    "${launch[@]}" "$bundle/bin/$2" "${@:3}" </dev/null >"$log" 2>&1
}

# Prints the log, less the tests that passed or were skipped.
show_failures() {
  local line held=
  while IFS= read -r line; do
    case $line in
      '[       OK ]'* | '[  SKIPPED ]'* | '[----------]'*) held= ;;
      '[  FAILED  ]'*) printf '%s%s\n' "$held" "$line" && held= ;;
      *) held+=$line$'\n' ;;
    esac
  done <"$log"
  printf '%s' "$held"
}

# run_tests SECOND PROGRAM: after a crash or a hang, a new process takes the
# tests that remain.
run_tests() {
  local start=$SECONDS begun=() names=() passed=0 skipped=0 status
  while true; do
    run_until "$1" "$2" "--gtest_filter=-$(IFS=: && echo "${begun[*]}")"
    status=$?
    mapfile -t names < <(sed -n 's/^\[ RUN      \] //p' "$log")
    begun+=("${names[@]}")
    ((passed += $(grep -ac '^\[       OK \]' "$log")))
    ((skipped += $(grep -ac '^\[  SKIPPED \].* ms)$' "$log")))
    ((status != 0)) || break
    show_failures
    mapfile -t -O "${#failures[@]}" failures < <(
      sed -n "s/^\[  FAILED  \] \(.*\) (.* ms)$/$2: \1/p" "$log"
    )
    if ((${#names[@]} == 0)) || grep -aq '^\[==========\].* ran\.' "$log"; then
      failures+=("$2: status $status")
      break
    fi
    failures+=("$2: ${names[-1]} crashed or hung, with status $status")
    if ((SECONDS >= $1)); then
      failures+=("$2: out of time")
      break
    fi
  done
  summary+=("$2: $passed passed, $skipped skipped, in $((SECONDS - start)) s")
}

machine=$(timeout 10 nvidia-smi --format=csv,noheader \
  --query-gpu=name,driver_version,memory.total 2>&1) ||
  machine="nvidia-smi names no GPU: $machine"
machine+=$'\n'"$(uname -srm), $(nproc) cores"
printf '%s\n' "$machine"

mapfile -t tests <"$bundle/tests.txt"
later=${#tests[@]}
for test in "${tests[@]}"; do
  printf '\n== %s\n' "$test"
  run_tests $((total_seconds - bench_seconds - --later * test_seconds)) "$test"
  printf '%s\n' "${summary[-1]}"
done

printf '\n== tensorkeep-gpu-bench\n'
if run_until "$total_seconds" tensorkeep-gpu-bench "$@"; then
  grep -av '^run [0-9]\|^[0-9T:.-]*Z info ' "$log"
else
  failures+=("tensorkeep-gpu-bench: status $?")
  cat "$log"
fi

printf '\n== Summary\n'
printf '%s\n' "$machine" "${summary[@]}"
if ((${#failures[@]} > 0)); then
  printf 'FAILED %s\n' "${failures[@]}"
  exit 1
fi
echo "All passed."
