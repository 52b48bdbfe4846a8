#!/bin/sh
# Builds the engine for each Rust target, and stages it for the core jar.
# The tools of release-tools.txt must be on the PATH.
# Usage, from the root of the checkout: build-libraries.sh GLIBC_VERSION TARGET...
set -eu

glibc=$1
shift

# Zig describes macOS's C library, which is all that the engine needs of Apple's SDK. LLVM lacks one of its processors.
if [ "$(uname -s)" != Darwin ]; then
  export SDKROOT="$PWD/target/macos-sdk"
  zig=$(python -c 'import ziglang; print(ziglang.__path__[0])')
  mkdir -p "$SDKROOT/usr/lib"
  for name in System c m iconv; do
    sed 's/arm64e\.x1-/arm64e-/g' "$zig/lib/libc/darwin/libSystem.tbd" > "$SDKROOT/usr/lib/lib$name.tbd"
  done
fi

# Left to itself, Zig's linker keeps and exports every function of a library for macOS or Windows.
build() {
  case $1 in
    *-linux-gnu) cargo-zigbuild zigbuild --release --locked --lib --target "$1.$glibc" ;;
    *-darwin) cargo-zigbuild rustc --release --locked --lib --target "$1" -- -C linker=rust-lld ;;
    *-windows-*)
      echo EXPORTS > target/exports.def
      LC_ALL=C grep -ao 'Java_org_apache_mxnet_[A-Za-z0-9_]*_00024_[A-Za-z0-9]*' target/release/libremx.rlib |
        sort -u >> target/exports.def
      cargo-zigbuild rustc --release --locked --lib --target "$1" -- -C link-arg="$PWD/target/exports.def"
      ;;
    *) cargo-zigbuild zigbuild --release --locked --lib --target "$1" ;;
  esac
}

left_out=
for target in "$@"; do
  if [ -d "$(rustc --print target-libdir --target "$target")" ] || rustup target add "$target"; then
    build "$target"
    sh scala-package/stage-native.sh "target/$target/release" "$target"
  else
    left_out="$left_out $target"
  fi
done

[ -z "$left_out" ] || echo "LEFT OUT, since Rust's standard library could not be had for them:$left_out" >&2
