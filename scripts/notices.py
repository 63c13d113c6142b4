"""Adds to an unpacked wheel the licences of all the other software in it.

They come from Debian's packages, so a library that no package owns is an error.
"""

import argparse
import re
import shutil
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

from isolate import LIBRARY_PREFIX, SYMBOL_SUFFIX

COMMON_LICENSES = Path("/usr/share/common-licenses")
# Compiled into our own code. nanobind carries a copy of robin-map.
HEADER_PACKAGES = ["libcli11-dev", "nlohmann-json3-dev"]
ROBIN_MAP = "nanobind/ext/robin_map/include/tsl/robin_map.h"

INTRODUCTION = f"""\
This wheel holds the software below. Each licence is in the file of that name, and
those that it cites from {COMMON_LICENSES} are in common-licenses/.

The shared libraries are Debian's builds, with their file names and search paths
changed. In those named {LIBRARY_PREFIX}*, symbols also end in "{SYMBOL_SUFFIX}".

"""


def output_of(*command: str) -> str:
    return subprocess.check_output(command, text=True)


def owner_of(library: Path) -> str:
    """Returns the Debian package that a bundled library was copied from."""
    if library.name.startswith(LIBRARY_PREFIX):
        name = "lib" + library.name.removeprefix(LIBRARY_PREFIX)
    else:
        name = re.sub(r"-[0-9a-f]{8}(?=\.)", "", library.name)  # auditwheel's hash.
    lines = output_of("dpkg-query", "--search", f"*/lib/*-linux-*/{name}").splitlines()
    owners = {line.split(":")[0] for line in lines}
    if len(owners) != 1:
        sys.exit(f"{name} could be from any of {', '.join(sorted(owners))}")
    return owners.pop()


def debian_notice(package: str) -> tuple[str, str]:
    version = output_of("dpkg-query", "--show", "--showformat=${Version}", package)
    return version, Path(f"/usr/share/doc/{package}/copyright").read_text()


def nanobind_notices() -> dict[str, tuple[str, str]]:
    nanobind = distribution("nanobind")
    licence = nanobind.read_text("licenses/LICENSE")
    header = nanobind.locate_file(ROBIN_MAP).read_text().partition("*/")[0]
    if not licence or "Permission is hereby granted" not in header:
        sys.exit("nanobind's licences have moved")
    return {
        "nanobind": (nanobind.version, licence),
        "robin-map": ("as in nanobind", header + "*/\n"),
    }


def add_notices(wheel: Path) -> None:
    libraries = wheel.rglob("lib*.so*")
    packages = {*map(owner_of, libraries), *HEADER_PACKAGES}
    notices = {name: debian_notice(name) for name in packages} | nanobind_notices()

    (info,) = wheel.glob("*.dist-info")
    folder = info / "licenses/third-party"
    (folder / "common-licenses").mkdir(parents=True)
    for name, (_, text) in notices.items():
        (folder / name).write_text(text)
        for cited in re.findall(rf"{COMMON_LICENSES}/([\w.-]*\w)", text):
            shutil.copyfile(COMMON_LICENSES / cited, folder / "common-licenses" / cited)
    index = (f"{name} {version}\n" for name, (version, _) in sorted(notices.items()))
    (folder / "README").write_text(INTRODUCTION + "".join(index))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path, help="a folder")
    add_notices(parser.parse_args().wheel)


if __name__ == "__main__":
    main()
