#!/bin/bash
# Installs the Debian or Ubuntu packages that LCCL and its programs need, and any others named.
# It asks for root only if one is missing.
set -euo pipefail

packages=(build-essential cmake file pkg-config libhwloc-dev libfabric-dev libssl-dev
    libjansson-dev libopenmpi-dev openmpi-bin "$@")

missing=()
for package in "${packages[@]}"; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
        missing+=("$package")
done
((${#missing[@]})) || exit 0

apt=(env DEBIAN_FRONTEND=noninteractive apt-get -q)
((EUID == 0)) || apt=(sudo "${apt[@]}")
"${apt[@]}" update
"${apt[@]}" install -y --no-install-recommends "${missing[@]}"
