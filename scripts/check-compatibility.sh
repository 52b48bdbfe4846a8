#!/bin/sh
# Checks with japicmp that programs built on the last release still link. Releases are the tags vX.Y.Z.
# Usage, from the root of the checkout: check-compatibility.sh THIS_VERSION
set -eu

version=$1
tag=$(git tag --merged HEAD --list 'v[0-9]*' --sort=-version:refname | grep -vxF "v$version" | head -n 1)
if [ -z "$tag" ]; then
  echo "There is no release before $version to compare with."
  exit 0
fi

# Scala's package-private classes are public in bytecode, so their names are taken from the sources.
internal=$(
  git grep -hoE '^private(\[[a-z]+\])? ([a-z]+ )*(class|object|trait) [A-Za-z0-9]+' "$tag" -- 'scala-package/*/src/main/*' |
    awk '{ print $NF }' | sort -u |
    while read -r name; do
      # A private companion must not hide its public class.
      git grep -qE "^([a-z]+ )*(class|trait) $name\b" "$tag" -- 'scala-package/*/src/main/*' ||
        printf '*.%s;' "$name"
      printf '*.%s$*;' "$name"
    done
)

${MAKE:-make} install
for scala in 2.12 2.13; do
  for module in core infer spark; do
    mvn -B -ntp -q -f scripts/compatibility.xml verify \
      -Dartifact="remx-${module}_$scala" -Dreleased="${tag#v}" -Dcurrent="$version" -Dinternal="$internal"
  done
done
echo "$version is binary compatible with ${tag#v}."
