#!/usr/bin/env bash
# Runs the tests marked `founding` on torch 2.7.1 and 2.0.0, in conda-forge's CPU builds.
#
#   UV=path/to/uv tests/on_older_torch.sh FOLDER [VERSION...]
#
# The environments are kept in FOLDER and reused.
set -euo pipefail

source "$(dirname "$0")/environments.sh"

# Sets what one torch version needs from conda-forge, and from PyPI.
choose_packages() {
  from_pypi=(expecttest hypothesis pytest pytest-timeout)
  case $1 in
    2.7.1)
      # The build that on_vendor_wheels.sh needs, so that one download serves both.
      from_conda=(python=3.11 "pytorch=2.7.1=cpu*2" numpy pyyaml pip)
      from_pypi+=(accelerate deepspeed==0.17.3 transformers)
      ;;
    2.0.0) from_conda=(python=3.10 "pytorch=2.0.0=cpu*" "numpy<2" "setuptools<80") ;;
    *) fail "there is no recipe for torch $1; choose 2.7.1 or 2.0.0" ;;
  esac
}

(($# >= 1)) || set -- 2.7.1 2.0.0
failed=()
for version in "$@"; do
  echo "== torch $version"
  prefix=$folder/torch-$version
  choose_packages "$version"
  prepare
  install_project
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
