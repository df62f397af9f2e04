#!/usr/bin/env bash
# Runs the conformance suite on the vendor's x86-64 wheels of torch-npu, over a stand-in for CANN.
#
#   UV=path/to/uv tests/on_vendor_wheels.sh FOLDER [RELEASE...]
#
# The environments are kept in FOLDER and reused.
set -euo pipefail

source "$(dirname "$0")/environments.sh"

# Sets the wheel of one release, and the torch that it can load beside.
choose_packages() {
  local torch
  case $1 in
    2.1.0) wheel=2.1.0.post17 ;;
    2.4.0) wheel=2.4.0.post2 ;;
    2.5.1) wheel=2.5.1.post1 ;;
    2.6.0) wheel=2.6.0.post5 ;;
    2.7.1) wheel=2.7.1.post11 torch="2.7.1=cpu*2" ;; # later builds use pybind11 3
    2.8.0) wheel=2.8.0 torch="2.8.0=cpu_generic*_0" ;; # likewise
    2.9.0) wheel=2.9.0 torch="2.9.1=cpu_generic*" ;;
    2.10.0) wheel=2.10.0 torch="2.10.0=cpu_generic*" ;;
    2.12.0) wheel=2.12.0.post3 torch="2.12.1=cpu*" ;;
    *) fail "there is no recipe for torch-npu $1; choose among ${releases[*]}" ;;
  esac
  from_conda=(python=3.11 pyyaml "setuptools<80")
  from_pypi=(pytest pytest-timeout)
  without_dependencies=("torch-npu==$wheel")
  if [[ -v torch ]]; then
    from_conda+=("pytorch=$torch" numpy)
  else
    # These wheels have the C++ ABI from before C++11, and so has only PyPI's torch, a CUDA build.
    from_conda+=("numpy<2")
    from_pypi+=(filelock fsspec jinja2 networkx sympy==1.13.1 typing-extensions)
    without_dependencies+=("torch==$1")
  fi
}

releases=(2.1.0 2.4.0 2.5.1 2.6.0 2.7.1 2.8.0 2.9.0 2.10.0 2.12.0)
(($# >= 1)) || set -- "${releases[@]}"
failed=()
for release in "$@"; do
  echo "== torch-npu $release"
  prefix=$folder/vendor-$release
  choose_packages "$release"
  prepare
  install_project
  "$prefix/bin/python" tests/vendor_wheels/make_loadable.py "$prefix/stand-ins"
  # The stand-in runs each call at once, so the vendor's queue of tasks has nothing to add.
  VENDOR_WHEEL=$wheel LD_LIBRARY_PATH=$prefix/stand-ins TASK_QUEUE_ENABLE=0 \
    "$prefix/bin/python" -m pytest tests/conformance tests/vendor_wheels || failed+=("$release")
done
if ((${#failed[@]})); then
  echo "on_vendor_wheels.sh: failed on torch-npu ${failed[*]}" >&2
  exit 1
fi
