"""Copies the core jar once for each platform, with that platform's whole library and no other."""

from __future__ import annotations

import argparse
import re
import shutil
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

ENGINES = "org/apache/mxnet/native"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jar", type=Path)
    parser.add_argument("libraries", type=Path, help="with a folder for each platform")
    parser.add_argument("folder", type=Path, help="is replaced by one with the copies")
    arguments = parser.parse_args()

    shutil.rmtree(arguments.folder, ignore_errors=True)
    arguments.folder.mkdir()
    with ZipFile(arguments.jar) as jar:
        common = [entry for entry in jar.infolist() if not re.match(f"{ENGINES}/[^/]+/", entry.filename)]
        contents = [(entry, jar.read(entry)) for entry in common]
    for library in arguments.libraries.glob("*/*"):
        platform = library.parent.name
        with ZipFile(arguments.folder / f"{arguments.jar.stem}-{platform}.jar", "w") as single:
            for entry, content in contents:
                single.writestr(entry, content)
            single.write(library, f"{ENGINES}/{platform}/{library.name}", ZIP_DEFLATED)


if __name__ == "__main__":
    main()
