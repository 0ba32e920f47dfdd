#!/usr/bin/env bash
# Opens tensord to the network, with TLS and a token.
#
#   tensord-remote HOST[,HOST]... [CLIENT [CONFIG]]
#
# HOST is a name or address by which clients reach this board. Each run admits one more CLIENT, and
# leaves the two files that it needs in the folder CLIENT, by default tensord-client.
set -euo pipefail

die() {
  echo "tensord-remote: $1" >&2
  exit "${2:-1}"
}

if (($# < 1 || $# > 3)) || [[ $1 == -* ]]; then
  sed -n '2,7s/^# \?//p' "$0"
  [[ ${1:-} == -h || ${1:-} == --help ]] && exit || exit 2
fi
hosts=$1 client=${2:-tensord-client} config=$(realpath -m -- "${3:-/etc/tensord/tensord.conf}")
folder=$(dirname "$config")
[[ $hosts =~ ^[[:alnum:].:-]+(,[[:alnum:].:-]+)*$ ]] || die "HOST must be names or addresses, with commas between" 2
[[ $client =~ ^[[:alnum:]][[:alnum:]._-]*$ ]] || die "CLIENT must be letters, digits, dots and dashes" 2
[[ -w $config && -w $folder ]] || die "cannot write $config; use sudo"
[[ ! -e $client ]] || die "$client exists; give the next client a name of its own"
setting() { sed -n "s/^[[:space:]]*${1/-/[-_]}[[:space:]]*=[[:space:]]*[\"']\?\([^\"'#[:space:]]*\).*/\1/p" "$config"; }
for key in tls-cert token-file; do
  [[ $(setting $key) =~ ^($|"$folder"/(server.crt|tokens)$) ]] ||
    die "$config has a $key of your own; see tensord(8) for adding a client"
done
umask 077

names=()
for host in ${hosts//,/ }; do
  if [[ $host == *:* || $host =~ ^[0-9.]+$ ]]; then names+=("IP:$host"); else names+=("DNS:$host"); fi
  [[ -f $folder/server.crt ]] || continue
  check=-checkhost
  [[ ${names[-1]} == DNS:* ]] || check=-checkip
  [[ $(openssl x509 -in "$folder/server.crt" -noout "$check" "$host") != *NOT* ]] ||
    die "$folder/server.crt is not for $host; remove it to start again, and give every client the new one"
done
if [[ ! -f $folder/server.crt ]]; then
  said=$(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 7300 \
    -subj "/CN=tensord" -addext "subjectAltName=$(IFS=, && echo "${names[*]}")" \
    -keyout "$folder/server.key" -out "$folder/server.crt" 2>&1) || die "openssl: $said"
  chmod 644 "$folder/server.crt"
fi

mkdir "$client"
cp "$folder/server.crt" "$client/"
openssl rand -hex 24 >"$client/token"
echo "$(<"$client/token") $client" >>"$folder/tokens"
# The user, not the group: that is for every local client.
if ((EUID == 0)) && id tensord &>/dev/null; then chown tensord "$folder/server.key" "$folder/tokens"; fi
[[ -z ${SUDO_UID:-} ]] || chown -R "$SUDO_UID" "$client"

[[ -z $(tail -c 1 "$config") ]] || echo >>"$config"
for line in "listen = 0.0.0.0:7433" "tls-cert = $folder/server.crt" "tls-key = $folder/server.key" \
  "token-file = $folder/tokens"; do
  [[ -n $(setting "${line%% *}") ]] || echo "$line" >>"$config"
done
listen=$(setting listen) host=${hosts%%,*}
[[ $host != *:* ]] || host=[$host]
cat <<EOF
tensord will listen on $listen. Now run:
  sudo systemctl restart tensord
Copy the folder $client to the client, and there:
  tensorctl --target $host:${listen##*:} --tls-ca $client/server.crt --token-file $client/token info
EOF
