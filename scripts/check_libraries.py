"""Checks the staged engine libraries without running them, since most are for other systems.

Each must be for the processor that its folder names, be stripped, need only the system's C runtime, and
export just the native methods that the others do.
"""

from __future__ import annotations

import argparse
import re
import sys
from dataclasses import dataclass
from pathlib import Path

import lief

C_RUNTIMES = {
    "linux": r"lib(c|m|dl|pthread|rt)\.so\.\d|ld-linux-.*",
    "linux-musl": r"libc\.so",
    "macos": r"/usr/lib/lib(System\.B|iconv\.2|charset\.1)\.dylib",
    "windows": r"(api-ms-win-.*|kernel32|ntdll|bcryptprimitives|advapi32|userenv|ws2_32)\.dll",
}
PROCESSORS = {"x86_64": lief.Header.ARCHITECTURES.X86_64, "aarch64": lief.Header.ARCHITECTURES.ARM64}


@dataclass(frozen=True)
class Library:
    system: str
    processor: str
    binary: lief.Binary

    @staticmethod
    def read(file: Path) -> Library:
        system, processor = file.parent.name.rsplit("-", 1)
        binary = lief.parse(str(file))
        if not isinstance(binary, lief.Binary):
            sys.exit(f"{file} is no library")
        return Library(system, processor, binary)

    def exports(self) -> set[str]:
        return {str(function.name).lstrip("_") for function in self.binary.exported_functions}

    def needed(self) -> list[str]:
        if isinstance(self.binary, lief.MachO.Binary):
            own_name = lief.MachO.LoadCommand.TYPE.ID_DYLIB
            return [library.name for library in self.binary.libraries if library.command != own_name]
        return [str(name) for name in self.binary.abstract.libraries]

    def newest_glibc(self) -> tuple[int, ...]:
        if not isinstance(self.binary, lief.ELF.Binary):
            return ()
        requirements = self.binary.symbols_version_requirement
        names = [str(version.name) for library in requirements for version in library.get_auxiliary_symbols()]
        return max((version_of(name) for name in names if name.startswith("GLIBC_")), default=())

    def faults(self, glibc: tuple[int, ...], all_methods: set[str]) -> list[str]:
        found = [f"lacks {name}" for name in sorted(all_methods - self.exports())]
        if others := self.exports() - all_methods:
            found.append(f"also exports {len(others)} other functions, such as {min(others)}")
        runtime = re.compile(C_RUNTIMES[self.system], re.IGNORECASE)
        found += [f"links to {name}" for name in self.needed() if not runtime.fullmatch(name)]
        if self.binary.abstract.header.architecture != PROCESSORS[self.processor]:
            found.append("is for another processor")
        if any(re.search("debug_|symtab", str(section.name)) for section in self.binary.sections):
            found.append("is not stripped")
        if self.newest_glibc() > glibc:
            found.append(f"needs glibc {'.'.join(map(str, self.newest_glibc()))}")
        is_apple_silicon = isinstance(self.binary, lief.MachO.Binary) and self.processor == "aarch64"
        if is_apple_silicon and not self.binary.has_code_signature:
            found.append("is not signed, so macOS would refuse it")
        return found


def version_of(text: str) -> tuple[int, ...]:
    return tuple(int(part) for part in re.findall(r"\d+", text))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--glibc", type=version_of, required=True, help="the oldest that must do")
    parser.add_argument("folder", type=Path, help="with a folder for each platform")
    arguments = parser.parse_args()
    lief.logging.disable()

    libraries = {file.parent.name: Library.read(file) for file in sorted(arguments.folder.glob("*/*"))}
    methods = {
        name for library in libraries.values() for name in library.exports() if name.startswith("Java_")
    }
    if not methods:
        sys.exit(f"{arguments.folder} holds no library with native methods")
    faults = [
        f"{platform}: the library {fault}"
        for platform, library in libraries.items()
        for fault in library.faults(arguments.glibc, methods)
    ]
    if faults:
        sys.exit("\n".join(faults))
    print(f"Checked, with {len(methods)} native methods each: {', '.join(libraries)}")


if __name__ == "__main__":
    main()
