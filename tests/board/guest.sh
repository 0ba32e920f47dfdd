#!/usr/bin/env bash
# What boot.sh's board does at each boot. The first installs tensord and publishes a model, and the second
# finds that model still there.
set -Eeuo pipefail
trap 'echo "Failed: $BASH_COMMAND"; journalctl --no-pager -n 30 -u tensord' ERR
cd /test

has() { grep -E "$1" >/dev/null; }
daemon() { systemctl show --value -p MainPID tensord; }

# The daemon must have the dma-buf itself mapped, and not a copy.
check_frame() {
  local said
  coproc FRAME { ./frame "$1" frame.rgb scores.f32; }
  local frame=$!
  read -r said <&"${FRAME[0]}"
  echo "$1: $said"
  [[ $said == right* ]]
  has dmabuf <"/proc/$(daemon)/maps"
  echo >&"${FRAME[1]}"
  wait "$frame"
}

if [[ -e installed ]]; then
  systemctl is-active tensord
  check_frame model:network
  echo "Boot 2 passed."
  exit
fi

(($(getconf PAGESIZE) == 1024 * $(sed 's/.*PAGES=//' /proc/cmdline)))
dpkg -i tensord_*.deb libtensord0_*.deb >/dev/null
touch installed

# The socket alone starts the daemon.
systemctl stop tensord.service
(($(daemon) == 0))
useradd -G tensord member
runuser -u member -- tensorctl info | has neon
(($(daemon) != 0))

[[ $(stat -c %U "/proc/$(daemon)") == tensord ]]
for line in 'NoNewPrivs:\s1' 'Seccomp:\s2' 'CapBnd:\s0+$'; do has "$line" <"/proc/$(daemon)/status"; done
if touch "/proc/$(daemon)/root/etc/written" 2>/dev/null; then false; fi
useradd stranger
if runuser -u stranger -- tensorctl info 2>/dev/null; then false; fi

check_frame network.onnx
tensorctl load network network.onnx
rm network.onnx
echo "Boot 1 passed."
