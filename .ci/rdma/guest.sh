#!/bin/bash
# Runs SCRIPT as root in an emulated machine that has soft-RoCE, and exits with its status. The guest
# sees this machine's files, read-only, and has no network card. `init` says how it starts.
set -euo pipefail

usage="usage: $0 FOLDER SCRIPT [ARGUMENT...], where FOLDER keeps the guest between runs"
folder=$(realpath -m "${1:?$usage}")
script=$(realpath "${2:?$usage}")
here=$(dirname "$(realpath "$0")")
modules=(virtio_pci 9pnet_virtio 9p dummy crc32_generic rdma_rxe rdma_ucm)
PATH=$PATH:/usr/sbin:/sbin

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Debian's kernel, and of its modules only the folders that hold ours and what they need.
fetch_kernel() {
    local package
    package=$(apt-cache show --no-all-versions linux-image-amd64 | sed -n 's/^Depends: \([^ ]*\).*/\1/p')
    (cd "$scratch" && apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$package")
    mkdir "$scratch/kernel"
    dpkg-deb --fsys-tarfile "$scratch"/*.deb | tar -xC "$scratch/kernel" --wildcards \
        './boot/vmlinuz-*' '*/modules.builtin' '*/kernel/'{crypto,lib,net/{9p,ipv4,ipv6}}'/*' \
        '*/kernel/fs/'{9p,fscache,netfs,configfs}'/*' \
        '*/kernel/drivers/'{virtio/'*',infiniband/{core,sw}/'*',net/dummy.ko'*'}
    mkdir -p "$folder"
    cp -r "$scratch"/kernel/lib "$folder"
    busybox depmod -b "$folder" "$(ls "$folder/lib/modules")"
    cp "$scratch"/kernel/boot/vmlinuz-* "$folder/vmlinuz"
}

pack_first_root() {
    local root=$scratch/root
    mkdir -p "$root"/{bin,host}
    cp -r "$folder/lib" "$here/init" "$root"
    cp "$(command -v busybox)" "$root/bin"
    echo "${modules[*]}" >"$root/modules"
    printf '%q ' "$script" "$@" >"$root/command"
    (cd "$root" && find . | busybox cpio -o -H newc 2>/dev/null) >"$scratch/initrd"
}

[[ -f $folder/vmlinuz ]] || fetch_kernel
pack_first_root "${@:3}"

# The first serial port is the console, and the second carries the status. On a later CPU the
# kernel would clear pages byte by byte, which is slow to emulate.
timeout --foreground "${GUEST_SECONDS:-600}" qemu-system-x86_64 -nodefaults -display none -no-reboot \
    -accel tcg -cpu Nehalem -smp 2 -m 3G -serial stdio -serial "file:$scratch/status" \
    -fsdev local,id=files,path=/,security_model=none,readonly=on,multidevs=remap \
    -device virtio-9p-pci,fsdev=files,mount_tag=files \
    -kernel "$folder/vmlinuz" -initrd "$scratch/initrd" \
    -append 'console=ttyS0 quiet loglevel=1 panic=-1 mitigations=off init_on_alloc=0' </dev/null
status=$(tr -dc 0-9 <"$scratch/status")
exit "${status:-1}"
