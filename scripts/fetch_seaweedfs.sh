#!/usr/bin/env bash
# Puts conda-forge's SeaweedFS into build/seaweedfs, as an S3 server for the tests.
# It needs micromamba, but not root, and nothing is installed.
set -euo pipefail
target=$(cd "$(dirname "$0")/.." && pwd)/build/seaweedfs
[[ -x $target/bin/weed ]] && exit
micromamba create --quiet --yes --prefix "$target" --override-channels --channel conda-forge 'seaweedfs>=4.18'
