#!/usr/bin/env bash
# Usage: install_test.sh BUILD_DIR [CMAKE_ARGUMENT...]
# Installs to a temporary prefix, then builds and runs an example as an outside
# project that sees nothing else.

set -euo pipefail

here=$(dirname "$(readlink -f "$0")")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cmake --install "$1" --prefix "$scratch/installed"
prefix=$scratch/moved
mv "$scratch/installed" "$prefix"

test -f "$prefix/share/tensorkeep/protos/tensorkeep/v1/service.proto"
"$prefix/bin/tensorkeep" --version
if grep -rE '#include.*(grpc|protobuf|\.pb\.h)' "$prefix/include"; then
  echo "an installed header shows gRPC or protobuf" >&2
  exit 1
fi

cp -r "$here/../../examples" "$scratch/project"
cmake -S "$scratch/project" -B "$scratch/build" -DCMAKE_PREFIX_PATH="$prefix" "${@:2}"
cmake --build "$scratch/build" --target put_get
"$here/with_server.sh" "$prefix/bin/tensorkeep-server" "$scratch/build/put_get" |
  grep -x 'row 1: 4 5 6'
