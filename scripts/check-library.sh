#!/bin/sh
# Checks that a Linux library is stripped, links only to the C runtime, and needs no newer glibc.
# Usage: check-library.sh LIBRARY GLIBC_VERSION
set -eu

library=$1
glibc=$2

refuse() {
  echo "$library $1" >&2
  exit 1
}

headers=$(objdump -p -h "$library")
case $headers in *.debug_*) refuse "holds debug sections" ;; esac
objdump -t "$library" | grep -q ' \.text' && refuse "is not stripped"

for needed in $(echo "$headers" | awk '$1 == "NEEDED" { print $2 }'); do
  case $needed in
    libc.so.* | libm.so.* | libdl.so.* | libpthread.so.* | librt.so.* | ld-linux-*) ;;
    *) refuse "links to $needed" ;;
  esac
done

versions=$(echo "$headers" | sed -n 's/.* GLIBC_\([0-9.]*\)$/\1/p' | sort -V)
newest=$(printf '%s\n' "$versions" "$glibc" | sort -V | tail -n 1)
[ "$newest" = "$glibc" ] || refuse "needs glibc $newest"
echo "$library is stripped, and needs only glibc $(echo "$versions" | tail -n 1)"
