#!/bin/sh
# Puts a built engine library where the core jar picks it up. Run it once for each platform of the jar.
# Usage: stage-native.sh FOLDER_OF_THE_LIBRARY [RUST_TARGET, by default the host's]
set -eu

target=${2:-$(rustc -vV | sed -n 's/^host: //p')}
case $target in
  *-linux-musl*) os=linux-musl file=libremx.so ;;
  *-linux-*) os=linux file=libremx.so ;;
  *-darwin*) os=macos file=libremx.dylib ;;
  *-windows-*) os=windows file=remx.dll ;;
  *) os=${target##*-} file=libremx.so ;;
esac
platform=$os-${target%%-*}
native=$(dirname "$0")/../target/jvm/resources/org/apache/mxnet/native

# Read from the file, since a library built for another processor cannot be asked.
id=$(LC_ALL=C grep -aoE 'remx-build-[0-9a-f]{16}' "$1/$file" | head -n 1)
[ -n "$id" ] || { echo "$1/$file is not a remx library" >&2; exit 1; }

# Libraries staged from other sources would be refused at run time.
grep -qsx "buildId=$id" "$native/index.properties" || rm -rf "$native"
mkdir -p "$native/$platform"
cp "$1/$file" "$native/$platform/$file"
platforms=$(cd "$native" && printf '%s ' */ | tr -d /)
printf 'buildId=%s\nplatforms=%s\n' "$id" "$platforms" > "$native/index.properties"
