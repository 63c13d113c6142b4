# shellcheck shell=bash
# Shared by the scripts in this folder. They never change directory before they
# exec, so that relative paths in their arguments mean what the caller meant.

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")

# The libraries come from conda-forge when asked for, or where there is no apt.
conda=${TENSORKEEP_CONDA:-}
[[ -n ${TENSORKEEP_SKIP_INSTALL:-} ]] || command -v apt-get >/dev/null || conda=1

build_dir=$(readlink -m "${TENSORKEEP_BUILD_DIR:-$root/build${conda:+-conda}}")
cache_dir=${XDG_CACHE_HOME:-${HOME:-$build_dir}/.cache}/tensorkeep

# In the C locale Python would set LC_CTYPE, which ccache hashes, for pip's builds.
export PYTHONCOERCECLOCALE=0

say() { printf '%s\n' "$*" >&2; }

die() {
  say "${0##*/}: $*"
  exit 1
}

# Prints the comment at the top of the running script.
usage() { sed -n '2,/^$/s/^# \?//p' "$0"; }

# Puts the compiler and the libraries of scripts/environment.yml in use, from an
# environment in the cache.
use_conda_environment() {
  local file=$root/scripts/environment.yml key prefix
  key=$(sha256sum <"$file")
  prefix=$cache_dir/libraries-${key:0:8}
  if [[ ! -e $prefix/complete ]]; then
    command -v micromamba >/dev/null ||
      die "the libraries come from conda-forge, which needs micromamba on PATH." \
        "Or install the equivalents of scripts/packages.txt yourself, and run" \
        "again with TENSORKEEP_SKIP_INSTALL=1"
    say "Installing scripts/environment.yml from conda-forge"
    micromamba create --quiet -y -p "$prefix" --override-channels -c conda-forge \
      -f "$file" >&2
    touch "$prefix/complete"
  fi
  PATH=$prefix/bin:$PATH
  export CC=$prefix/bin/gcc CXX=$prefix/bin/g++ CMAKE_PREFIX_PATH=$prefix \
    PKG_CONFIG_LIBDIR=$prefix/lib/pkgconfig:$prefix/share/pkgconfig
}

# install_packages GROUP...: installs what is missing of scripts/packages.txt.
install_packages() {
  if [[ -z $conda ]]; then
    install_debian_packages "$@"
    return
  fi
  use_conda_environment
  # The other groups are programs, which only some tests and benchmarks run.
  local group others=()
  for group in "$@"; do
    [[ $group =~ ^(build|python|test)$ ]] || others+=("$group")
  done
  ((${#others[@]} == 0)) || install_debian_packages "${others[@]}"
}

install_debian_packages() {
  [[ -z ${TENSORKEEP_SKIP_INSTALL:-} ]] || return 0
  local group line name names=() wanted=() missing=() as_root=()
  while read -r group line; do
    if [[ -n $group && " $* " == *" $group "* ]]; then
      read -ra names <<<"$line"
      wanted+=("${names[@]}")
    fi
  done <"$root/scripts/packages.txt"

  if ! command -v apt-get >/dev/null; then
    say "This also needs your system's equivalents of Debian's ${wanted[*]}."
    return
  fi

  for name in "${wanted[@]}"; do
    [[ $(dpkg-query -Wf '${db:Status-Status}\n' "$name" 2>/dev/null) == installed* ]] ||
      missing+=("$name")
  done
  ((${#missing[@]})) || return 0

  if ((EUID != 0)); then
    command -v sudo >/dev/null ||
      die "packages are missing and there is no sudo. As root, run:" \
        "apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "Installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y \
    -o DPkg::Lock::Timeout=300 --no-install-recommends "${missing[@]}" >&2
}

# Prints how many compilers to run at once. One that reads gRPC's headers takes
# over 1 GiB, so memory can run out before cores do.
job_count() {
  if [[ -n ${CMAKE_BUILD_PARALLEL_LEVEL:-} ]]; then
    echo "$CMAKE_BUILD_PARALLEL_LEVEL"
    return
  fi
  local kib limit file jobs cores
  kib=$(sed -n 's/^MemAvailable: *\([0-9]*\).*/\1/p' /proc/meminfo 2>/dev/null || true)
  kib=${kib:-4194304}
  for file in /sys/fs/cgroup/{memory.max,memory/memory.limit_in_bytes}; do
    limit=$(cat "$file" 2>/dev/null || true)
    if [[ $limit =~ ^[0-9]+$ ]] && ((limit / 1024 < kib)); then
      kib=$((limit / 1024))
    fi
  done
  jobs=$((kib / (1536 * 1024)))
  cores=$(nproc)
  echo $((jobs < 1 ? 1 : jobs < cores ? jobs : cores))
}

# configure ON|OFF [ON|OFF]: with or without the tests, examples and benchmarks;
# and the Python extension, by default likewise. For that, the python on PATH
# must have nanobind.
configure() {
  local python=${2:-$1}
  local flags=("-DTENSORKEEP_TESTS=$1" "-DTENSORKEEP_PYTHON=$python")
  [[ $python == OFF ]] || flags+=("-DPython_EXECUTABLE=$(command -v python)")
  cmake -S "$root" -B "$build_dir" --preset default --log-level=WARNING \
    "${flags[@]}" >/dev/null
}

# build TARGET...
build() {
  cmake --build "$build_dir" --parallel "$(job_count)" --target "$@" >&2
}

# use_venv REQUIREMENTS...: puts a cached environment on PATH, with the packages
# of those files of the repository. Making one removes its idle forerunners,
# since one with torch takes gigabytes.
use_venv() {
  local files=("${@/#/$root/}") kind key venv old in_use
  kind=$({ python3 --version && echo "$*"; } | sha256sum)
  key=$(cat "${files[@]}" | sha256sum)
  kind=$cache_dir/venv-${kind:0:8}
  venv=$kind-${key:0:8}
  mkdir -p "$cache_dir"
  # Held until the script ends.
  exec {in_use}>"$venv.lock"
  flock --shared "$in_use"
  (
    flock 9
    [[ ! -e $venv/complete ]] || exit 0
    for old in "$kind"-*.lock; do
      flock --nonblock "$old" rm -rf "${old%.lock}" || true
    done
    say "Installing the Python packages of $*"
    python3 -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check --no-cache-dir \
      "${files[@]/#/--requirement=}" >&2
    touch "$venv/complete"
  ) 9>"$kind.lock"
  PATH=$venv/bin:$PATH
}

# The tests and the type checker share one environment, and so one torch.
use_test_venv() {
  use_venv tests/e2e/requirements.txt tests/python/requirements.txt \
    scripts/requirements.txt
}

# The Hub's clients that cannot share that environment. Call it first.
use_hub_clients() {
  local path=$PATH
  use_venv tests/hub/older-clients.txt
  TENSORKEEP_OLDER_PYTHON=$(command -v python)
  export TENSORKEEP_OLDER_PYTHON
  PATH=$path
  use_test_programs llama-completion:llama.cpp
}

# use_conda_program PROGRAM PACKAGE: for programs that Debian lacks. Puts one on
# PATH from conda-forge if micromamba is there, and fails if it cannot.
use_conda_program() {
  ! command -v "$1" >/dev/null || return 0
  local prefix=$cache_dir/conda-$2
  if [[ ! -x $prefix/bin/$1 ]]; then
    command -v micromamba >/dev/null || return 1
    say "Installing $2 from conda-forge"
    micromamba create --quiet -y -p "$prefix" --override-channels \
      -c conda-forge "$2" >&2 || return 1
  fi
  # CMake would take libraries from beside any folder on PATH that is named bin.
  [[ -e $prefix/programs ]] || ln -s bin "$prefix/programs"
  PATH=$PATH:$prefix/programs
}

# Takes PROGRAM:PACKAGE pairs of conda-forge, which tests can do without.
use_test_programs() {
  local tool
  for tool in "$@"; do
    use_conda_program "${tool%:*}" "${tool#*:}" ||
      say "No ${tool%:*}: its tests will be skipped."
  done
}

# use_debian_program PROGRAM PACKAGE: for a package that would start a service if
# it were installed. Unpacks it into the cache and puts PROGRAM, which is a full
# path in the package, on PATH; or fails.
use_debian_program() {
  ! command -v "${1##*/}" >/dev/null || return 0
  local prefix=$cache_dir/debian-$2
  if [[ ! -x $prefix/root$1 ]]; then
    command -v apt-get >/dev/null || return 1
    say "Unpacking Debian's $2"
    rm -rf "$prefix"
    mkdir -p "$prefix"/lists/partial
    # Lists of its own, since the system's may be stale and need root.
    local apt=(apt-get -qq -o "Dir::State::Lists=$prefix/lists" -o "Dir::Cache=$prefix"
      -o APT::Sandbox::User=root)
    (cd "$prefix" && "${apt[@]}" update && "${apt[@]}" download "$2" &&
      dpkg-deb --extract ./*.deb unpacked && mv unpacked root &&
      rm -rf ./*.deb ./*.bin lists) >&2 || return 1
  fi
  PATH=$PATH:$prefix/root${1%/*}
}
