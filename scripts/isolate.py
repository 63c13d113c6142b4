"""Gives an installed package its own gRPC, protobuf and Abseil, under new names.

Other extensions carry other versions of these libraries. The loader joins their
GNU_UNIQUE symbols with ours even under RTLD_LOCAL, and all symbols under
RTLD_GLOBAL, and one version then runs on the other's data. Debian's archives are
not position-independent, so they cannot be linked in and hidden. Instead, the
shared libraries are copied into PACKAGE/lib, and every symbol that they define
is renamed, in them and in all that uses them.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

PRIVATE = re.compile(r"lib(absl_|address_sorting|gpr|grpc|protobuf|re2|upb|utf8_)")
LIBRARY_PREFIX = "libtensorkeep_"
# Demanglers take it for the mark of a clone, so backtraces stay readable.
SYMBOL_SUFFIX = ".tensorkeep"


def libraries_of(files: Iterable[Path]) -> dict[str, Path]:
    """Returns all that the loader would load for `files`, by soname."""
    output = subprocess.check_output(["ldd", *files], text=True)
    if missing := re.findall(r"(\S+) => not found", output):
        sys.exit(f"the loader cannot find {', '.join(sorted(set(missing)))}")
    found = re.findall(r"(\S+) => (.+) \(0x", output)
    return {soname: Path(path) for soname, path in found}


def symbols_of(files: Iterable[Path]) -> set[str]:
    command: list[str | Path] = ["nm", "--dynamic", "--defined-only", *files]
    output = subprocess.check_output(command, text=True)
    # "A" marks the name of a version, not a symbol.
    return set(re.findall(r"^[0-9a-f]+ [^A] ([^@\s]+)", output, re.MULTILINE))


def private_name(soname: str) -> str:
    return LIBRARY_PREFIX + soname.removeprefix("lib")


def isolate(package: Path, patchelf: str) -> None:
    users = [*package.glob("_native*.so"), *(package / "bin").iterdir()]
    libraries = libraries_of(users)
    private = {name: path for name, path in libraries.items() if PRIVATE.match(name)}
    if not private:
        return  # They are linked statically.
    others = [path for name, path in libraries.items() if name not in private]
    # Both kinds define some of the standard library's templates.
    symbols = symbols_of(private.values()) - symbols_of(others)

    def patch(file: Path, *arguments: str) -> None:
        subprocess.run([patchelf, *arguments, file], check=True)

    folder = package / "lib"
    folder.mkdir()
    replacements = []
    for soname, path in private.items():
        name = private_name(soname)
        shutil.copyfile(path, folder / name)
        patch(folder / name, "--set-soname", name)
        replacements += ["--replace-needed", soname, name]

    with tempfile.NamedTemporaryFile("w") as names:
        names.writelines(f"{name} {name}{SYMBOL_SUFFIX}\n" for name in sorted(symbols))
        names.flush()
        for file in [*users, *folder.iterdir()]:
            patch(file, "--rename-dynamic-symbols", names.name)
            patch(file, *replacements)
            rpath = f"$ORIGIN/{os.path.relpath(folder, file.parent)}"
            patch(file, "--set-rpath", rpath)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patchelf", default="patchelf", help="0.18 or later")
    parser.add_argument("package", type=Path)
    args = parser.parse_args()
    isolate(args.package, args.patchelf)


if __name__ == "__main__":
    main()
