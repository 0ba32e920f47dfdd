#!/bin/sh
set -e
if [ "$1" = remove ] && [ -d /run/systemd/system ]; then
  systemctl stop "tensord-frigate@*" || true
  deb-systemd-invoke stop tensord.socket tensord.service || true
fi
