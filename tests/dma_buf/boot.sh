#!/usr/bin/env bash
# Runs a command under Debian 13's kernel in qemu, where there are dma-bufs: udmabuf makes them, and vivid
# is a camera that exports them. The guest sees this machine's files, read-only, and has its own /tmp.
#
#   tests/dma_buf/boot.sh COMMAND [ARGUMENT]...
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=deploy/common.sh
source deploy/common.sh
# shellcheck source=tests/support/kernel.sh
source tests/support/kernel.sh

[[ $(uname -m) == x86_64 ]] || die "this needs an x86-64 machine"
install_packages qemu-system-x86
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/files/host"
printf 'cd %q && %s\n' "$PWD" "${*@Q}" >"$work/files/command"
make_initrd amd64 amd64 "$work" virtio_pci 9pnet_virtio 9p vivid <<'INIT'
/busybox mount -t 9p -o ro,trans=virtio,msize=512000,cache=loose host /host
for mount in proc:proc sysfs:sys devtmpfs:dev tmpfs:tmp; do /busybox mount -t ${mount%:*} none /host/${mount#*:}; done
/busybox ip link set lo up
/busybox cp /command /host/tmp
HOME=/tmp /busybox chroot /host bash /tmp/command
echo "The command ended with $?."
/busybox poweroff -f
INIT
timeout --foreground 1200 qemu-system-x86_64 -accel tcg -cpu max -smp 2 -m 2G -nic none -display none \
  -serial stdio -no-reboot -kernel "$work/kernel" -initrd "$work/initrd" \
  -append "console=ttyS0 quiet panic=-1" \
  -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap </dev/null | tee "$work/log"
grep -q '^The command ended with 0\.' "$work/log"
