#!/bin/sh
set -e
if [ "$1" = purge ]; then
  deb-systemd-helper purge tensord.socket tensord.service >/dev/null || true
  rm -rf /var/cache/tensord /var/lib/tensord
  rm -f /etc/systemd/system/tensord.service.wants/tensord-model@*.service
  rm -f /etc/systemd/system/multi-user.target.wants/tensord-frigate@*.service
  rmdir /etc/systemd/system/tensord.service.wants 2>/dev/null || true
  rm -f /etc/tensord/server.crt /etc/tensord/server.key /etc/tensord/tokens
fi
[ ! -d /run/systemd/system ] || systemctl daemon-reload || true
