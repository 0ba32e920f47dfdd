#!/usr/bin/env bash
# Runs a command under Debian 13's kernel in qemu, where there are dma-bufs: udmabuf makes them, and vivid
# is a camera that exports them. The guest sees this machine's files, read-only, and has its own /tmp.
#
#   tests/dma_buf/boot.sh COMMAND [ARGUMENT]...
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=deploy/common.sh
source deploy/common.sh

[[ $(uname -m) == x86_64 ]] || die "this needs an x86-64 machine"
install_packages qemu-system-x86 cpio kmod
root=$TENSORD_CACHE/kernel-amd64
if [[ ! -d $root ]]; then
  rm -rf "$root.new"
  mkdir -p "$TENSORD_CACHE"
  make_root trixie amd64 "$root.new" --variant=extract --include=linux-image-amd64,busybox-static
  mv "$root.new" "$root"
fi
version=$(ls "$root/usr/lib/modules")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work"/{initrd,initrd/host}
cp "$root/usr/bin/busybox" "$work/initrd"
[[ -f $root/usr/lib/modules/$version/modules.dep ]] || /sbin/depmod -b "$root/usr" "$version"
{
  echo '#!/busybox sh'
  /sbin/modprobe -d "$root/usr" -S "$version" --show-depends -a virtio_pci 9pnet_virtio 9p vivid |
    awk '$1 == "insmod" && !seen[$2]++ { print $2 }' | while read -r module; do
    name=$(basename "$module" .xz)
    xz -dc "$module" >"$work/initrd/$name"
    echo "/busybox insmod /$name"
  done
  cat <<EOF
/busybox mount -t 9p -o ro,trans=virtio,msize=512000,cache=loose host /host
for mount in proc:proc sysfs:sys devtmpfs:dev tmpfs:tmp; do /busybox mount -t \${mount%:*} none /host/\${mount#*:}; done
/busybox ip link set lo up
/busybox cp /command /host/tmp
HOME=/tmp /busybox chroot /host bash /tmp/command
echo "The command ended with \$?."
/busybox poweroff -f
EOF
} >"$work/initrd/init"
chmod +x "$work/initrd/init"
printf 'cd %q && %s\n' "$PWD" "${*@Q}" >"$work/initrd/command"
(cd "$work/initrd" && find . | cpio --quiet -o -H newc >../initrd.cpio)
timeout --foreground 1200 qemu-system-x86_64 -accel tcg -cpu max -smp 2 -m 2G -nic none -display none \
  -serial stdio -no-reboot -kernel "$root/boot/vmlinuz-$version" -initrd "$work/initrd.cpio" \
  -append "console=ttyS0 quiet panic=-1" \
  -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap </dev/null | tee "$work/log"
grep -q '^The command ended with 0\.' "$work/log"
