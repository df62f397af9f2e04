# What on_older_torch.sh and on_vendor_wheels.sh share: environments that are kept and reused.
# Sourcing this reads the first argument, FOLDER, and goes to the root of the checkout.

fail() {
  echo "$(basename "$0"): $*" >&2
  exit 2
}

# Makes the environment at $prefix from $from_conda, $from_pypi and $without_dependencies.
# The stamp is written last, so an environment that is half made or out of date is made again.
prepare() {
  local recipe="${from_conda[*]} ${from_pypi[*]}${without_dependencies:+ ${without_dependencies[*]}}"
  if [[ -f $prefix/.recipe && $(<"$prefix/.recipe") == "$recipe" ]]; then
    return
  fi
  command -v micromamba >/dev/null ||
    fail "micromamba is needed to install torch from conda-forge; put it on PATH"
  rm -rf "$prefix"
  micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge \
    "${from_conda[@]}"
  install --compile-bytecode "${from_pypi[@]}"
  [[ -z ${without_dependencies:-} ]] || install --no-deps "${without_dependencies[@]}"
  echo "$recipe" >"$prefix/.recipe"
}

install() { "$uv" pip install --quiet --python "$prefix/bin/python" "$@"; }

# The project goes in as a wheel, so the tests meet the layout that users get. One wheel serves
# every Python. It is built from an sdist, so no stale file gets in.
install_project() {
  compgen -G "$wheels/*.whl" >/dev/null ||
    "$uv" build --quiet --python "$prefix/bin/python" --out-dir "$wheels"
  install --no-deps --reinstall "$wheels"/*.whl
}

(($# >= 1)) || fail "usage: UV=path/to/uv $0 FOLDER [VERSION...]"
uv=$(command -v "${UV:-uv}") || fail "there is no uv at '${UV:-uv}'; name it in UV"
uv=$(realpath --no-symlinks "$uv")
mkdir -p "$1"
folder=$(realpath "$1")
shift
cd "$(dirname "$0")/.."
unset PYTHONPATH              # it could put the checkout in front of the wheel
unset PYTHONDONTWRITEBYTECODE # each process would compile torch anew
export OMP_NUM_THREADS=1

wheels=$(mktemp -d)
trap 'rm -rf "$wheels"' EXIT
