# What `.ci/run` and `.ci/release` share. They source this.
set -euo pipefail
cd "$(dirname "$0")/.."
checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_QUIET=1
export GEOMKIT_DATA=${GEOMKIT_DATA:-$checkout/../shared/data}
# With this set, a core that failed to build is an error instead of a quiet change of backend.
export GEOMKIT_BACKEND=native

step() { printf '\n== %s\n' "$*"; }

# Enters a copy of the checkout, so that its builds disturb no other step.
enter_copy() {
    git clone -q "$checkout" "$scratch/$1"
    cd "$scratch/$1"
}

# Runs two lists of steps at once, and prints the second one's output after the first's.
side_by_side() {
    local other
    (for name in $2; do ("$name"); done) >"$scratch/other.log" 2>&1 &
    other=$!
    (for name in $1; do ("$name"); done) &
    local failed=0
    wait $! || failed=1
    wait "$other" || failed=1
    cat "$scratch/other.log"
    return "$failed"
}
