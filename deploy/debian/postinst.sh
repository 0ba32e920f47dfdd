#!/bin/sh
set -e
[ "$1" = configure ] || exit 0

systemd-sysusers tensord.conf
for unit in tensord.socket tensord.service; do
  # True for a first installation too.
  if deb-systemd-helper --quiet was-enabled $unit; then deb-systemd-helper enable $unit >/dev/null; fi
done
[ -d /run/systemd/system ] || exit 0

if command -v udevadm >/dev/null; then
  { udevadm control --reload && udevadm trigger --settle -s misc -s dma_heap -s kgsl -s graphics_class; } || true
fi
systemctl daemon-reload
# The sockets stay open through an upgrade, so that clients wait instead of failing.
deb-systemd-invoke start tensord.socket || true
deb-systemd-invoke restart tensord.service || true
systemctl try-restart "tensord-frigate@*" || true
