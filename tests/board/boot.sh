#!/usr/bin/env bash
# Boots a whole arm64 board in qemu: Debian 13's kernel under this machine's release of Debian, which the
# packages are for. guest.sh installs them there and makes the checks, over two boots. It needs root.
#
#   tests/board/boot.sh FILES [4k|16k]...     by default, both sizes of page
#
# FILES is a folder with the arm64 packages, and with what reference.py writes.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=deploy/common.sh
source deploy/common.sh
# shellcheck source=tests/support/kernel.sh
source tests/support/kernel.sh
files=$1
shift
(($# > 0)) || set -- 4k 16k
install_packages qemu-system-arm e2fsprogs g++-aarch64-linux-gnu
enable_arm64

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# The root has what the packages need, so that the guest needs no network.
wanted=$(for package in "$files"/{tensord,libtensord0}_*.deb; do dpkg-deb -f "$package" Depends; done |
  tr , '\n' | awk '{ print $1 }' | sort -u | paste -sd ,),systemd-sysv,udev,dbus,kmod
root=$TENSORD_CACHE/board-arm64
if [[ $(cat "$root/.packages" 2>/dev/null) != "$wanted" ]]; then
  rm -rf --one-file-system "$root"
  make_root "$(release_name)" arm64 "$root" --variant=essential --include="$wanted"
  echo "$wanted" >"$root/.packages"
fi
cp -a "$root" "$work/root"
cp -r "$files" "$work/root/test"
cp tests/board/guest.sh "$work/root/test"
for package in "$files"/libtensord*.deb; do dpkg-deb -x "$package" "$work/library"; done
aarch64-linux-gnu-gcc -Wall -Werror tests/board/frame.c -I"$work/library/usr/include" -o "$work/root/test/frame" \
  -L"$work/library/usr/lib/aarch64-linux-gnu" -ltensord -Wl,--allow-shlib-undefined
cat >"$work/root/etc/systemd/system/test.service" <<'UNIT'
[Unit]
Requires=multi-user.target
After=multi-user.target
SuccessAction=reboot
FailureAction=poweroff
[Service]
ExecStart=/test/guest.sh
StandardOutput=tty
UNIT

for pages in "$@"; do
  case $pages in
    4k) flavour=arm64 core=cortex-a72 ;;      # As a Raspberry Pi 4.
    16k) flavour=arm64-16k core=cortex-a76 ;; # As a Raspberry Pi 5.
    *) die "the size of page is $pages; it must be 4k or 16k" ;;
  esac
  make_initrd arm64 $flavour "$work/$pages" virtio_pci virtio_blk crc32c_generic ext4 <<'INIT'
/busybox mkdir /new
/busybox mount -t devtmpfs none /dev
/busybox mount -t ext4 /dev/vda /new
exec /busybox switch_root /new /sbin/init
INIT
  /sbin/mke2fs -qF -t ext4 -b 4096 -d "$work/root" "$work/disk" 2G
  for boot in 1 2; do
    say "Boot $boot, with pages of $pages"
    timeout --foreground 1200 qemu-system-aarch64 -M virt -accel tcg -cpu $core -smp 2 -m 2G -nic none \
      -display none -serial stdio -no-reboot -drive "file=$work/disk,format=raw,if=virtio,cache=unsafe" \
      -kernel "$work/$pages/kernel" -initrd "$work/$pages/initrd" \
      -append "quiet panic=-1 systemd.unit=test.service systemd.mask=getty.target systemd.show_status=0 PAGES=${pages%k}" \
      </dev/null | tee "$work/log"
    grep -q "^Boot $boot passed" "$work/log" || die "boot $boot failed, with pages of $pages"
  done
done
