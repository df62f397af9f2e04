#!/usr/bin/env bash
# Runs the tests marked `founding` on torch 2.7.1 and 2.0.0, in conda-forge's CPU builds.
#
#   UV=path/to/uv tests/on_older_torch.sh FOLDER [VERSION...]
#
# The environments are kept in FOLDER and reused. The project goes into each as a wheel, so the
# tests meet the layout that users get.
set -euo pipefail

fail() {
  echo "on_older_torch.sh: $*" >&2
  exit 2
}

# Sets what one torch version needs from conda-forge, and from PyPI.
choose_packages() {
  from_pypi=(expecttest hypothesis pytest pytest-timeout)
  case $1 in
    2.7.1)
      # Later builds use pybind11 3, with which the vendor's wheel cannot load.
      from_conda=(python=3.11 "pytorch=2.7.1=cpu*2" numpy pyyaml pip)
      from_pypi+=(accelerate deepspeed==0.17.3 transformers)
      ;;
    2.0.0) from_conda=(python=3.10 "pytorch=2.0.0=cpu*" "numpy<2" "setuptools<80") ;;
    *) fail "there is no recipe for torch $1; choose 2.7.1 or 2.0.0" ;;
  esac
}

# The stamp is written last, so an environment that is half made or out of date is made again.
prepare() {
  local prefix=$1 recipe="${from_conda[*]} ${from_pypi[*]}"
  if [[ -f $prefix/.recipe && $(<"$prefix/.recipe") == "$recipe" ]]; then
    return
  fi
  command -v micromamba >/dev/null ||
    fail "micromamba is needed to install older torch from conda-forge; put it on PATH"
  rm -rf "$prefix"
  micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge \
    "${from_conda[@]}"
  "$uv" pip install --quiet --compile-bytecode --python "$prefix/bin/python" "${from_pypi[@]}"
  echo "$recipe" >"$prefix/.recipe"
}

(($# >= 1)) || fail "usage: UV=path/to/uv tests/on_older_torch.sh FOLDER [VERSION...]"
uv=$(command -v "${UV:-uv}") || fail "there is no uv at '${UV:-uv}'; name it in UV"
uv=$(realpath --no-symlinks "$uv")
mkdir -p "$1"
folder=$(realpath "$1")
shift
(($# >= 1)) || set -- 2.7.1 2.0.0
cd "$(dirname "$0")/.."
unset PYTHONPATH # it could put the checkout in front of the wheel
export OMP_NUM_THREADS=1

wheels=$(mktemp -d)
trap 'rm -rf "$wheels"' EXIT
failed=()
for version in "$@"; do
  echo "== torch $version"
  prefix=$folder/torch-$version
  choose_packages "$version"
  prepare "$prefix"
  # One wheel serves every Python. It is built from an sdist, so no stale file gets in.
  compgen -G "$wheels/*.whl" >/dev/null ||
    "$uv" build --quiet --python "$prefix/bin/python" --out-dir "$wheels"
  "$uv" pip install --quiet --python "$prefix/bin/python" --no-deps --reinstall "$wheels"/*.whl
  PATH=$prefix/bin:$PATH "$prefix/bin/python" -c "
import torch, torch_npu_go
assert torch.__version__.startswith('$version'), torch.__version__" &&
    PATH=$prefix/bin:$PATH "$prefix/bin/python" -m pytest -m founding ||
    failed+=("$version")
done
if ((${#failed[@]})); then
  echo "on_older_torch.sh: failed on torch ${failed[*]}" >&2
  exit 1
fi
