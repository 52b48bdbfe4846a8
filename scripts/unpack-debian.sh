#!/bin/sh
# Unpacks Debian's packages for any processor into a new folder, with what they need. It installs nothing.
# Usage: unpack-debian.sh FOLDER ARCHITECTURE PACKAGE...
set -eu

rm -rf "$1" && mkdir -p "$1"
root=$(cd "$1" && pwd) architecture=$2
shift 2
apt=$(mktemp -d)
trap 'rm -rf "$apt"' EXIT
mkdir -p "$apt/lists/partial" "$apt/archives/partial"
touch "$apt/status"

private_apt() {
  apt-get -qq -o Dir::State="$apt" -o Dir::State::status="$apt/status" -o Dir::Cache="$apt" \
    -o APT::Architecture="$architecture" -o APT::Architectures="$architecture" -o APT::Sandbox::User="$(id -un)" "$@"
}

private_apt update
private_apt install --yes --download-only --no-install-recommends "$@"
for package in "$apt"/archives/*.deb; do dpkg-deb --extract "$package" "$root"; done

# The host would resolve an absolute link outside the folder.
find "$root" -type l -lname '/*' | while read -r link; do ln -sfn "$root$(readlink "$link")" "$link"; done
