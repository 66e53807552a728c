#!/bin/sh
# Installs, with apt, those of the named Debian packages that are missing. Elsewhere it only lists
# them, since their names differ from system to system.
set -e
if ! command -v apt-get >/dev/null; then
  echo "Not a Debian system. Make sure that you have the equivalents of: $*"
  exit 0
fi
missing=
for package in "$@"; do
  dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
    missing="$missing $package"
done
[ -n "$missing" ] || exit 0
sudo=
[ "$(id -u)" = 0 ] || sudo=sudo
echo "Installing:$missing"
$sudo apt-get update -qq
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing \
  >/dev/null
