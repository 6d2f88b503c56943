#!/usr/bin/env bash
# Runs tests on 64-bit Arm Linux under qemu, from a Debian 12 machine that has `qemu-user`:
#
#     scripts/test_on_arm.sh FOLDER tests/backends/cpu
#
# The first run downloads Arm's Python and wheels into FOLDER, and installs nothing elsewhere.
set -euo pipefail
folder=$(realpath -m "$1")
cd "$(dirname "$0")/.."

if [ ! -d "$folder/site" ]; then
  mkdir -p "$folder"/apt/{lists,archives}/partial
  touch "$folder/apt/status"
  apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures::=arm64 -o Debug::NoLocking=1
    -o "Dir::Cache=$folder/apt" -o "Dir::State::lists=$folder/apt/lists"
    -o "Dir::State::status=$folder/apt/status")
  "${apt[@]}" update
  "${apt[@]}" install --download-only --no-install-recommends python3.11 libstdc++6
  for package in "$folder"/apt/archives/*.deb; do dpkg -x "$package" "$folder/root"; done
  python3 -m pip install --quiet --target "$folder/site" --python-version 3.11 --only-binary :all: \
    --platform=manylinux{2014,_2_27,_2_28,_2_34}_aarch64 . pytest hypothesis
fi

# Tests start further processes through sys.executable, so that must be this wrapper.
cat >"$folder/root/usr/bin/python" <<WRAPPER
#!/bin/sh
exec qemu-aarch64 -L "$folder/root" -0 "\$0" "$folder/root/usr/bin/python3.11" "\$@"
WRAPPER
chmod +x "$folder/root/usr/bin/python"
PYTHONPATH="$PWD/src:$folder/site" "$folder/root/usr/bin/python" -m pytest "${@:2}"
