"""Packs Clotwatch, its wheels and one scan, so that a GPU machine can be qualified without a network.

python benchmarks/bundle.py SCAN OUT [--extra rtx] [--have FILE] [--find-links DIR] [--part-mib N]

Run it with the Python version and on the processor type of that machine. It needs only pip, tar and xz.
"""

import argparse
import shutil
import subprocess
import sys
from importlib.metadata import PathDistribution
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import Path as ZipPath

from pip._vendor.packaging.requirements import Requirement
from pip._vendor.packaging.utils import canonicalize_name

CHECKOUT = Path(__file__).resolve().parents[1]
#: The filter for x86 code and the long dictionary shrink the libraries to about half of their wheels.
XZ = "xz --x86 --lzma2=preset={},dict=64MiB"
SCRIPT = """#!/bin/sh
# Unpacks the bundle beside this file and qualifies the machine. Its options are `clotwatch qualify`'s.
set -eu
here=$(dirname "$0")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cat "$here"/bundle.tar.xz.* | python3 -c '
import sys, tarfile
tarfile.open(fileobj=sys.stdin.buffer, mode="r|xz").extractall(sys.argv[1], filter="data")' "$scratch"
PYTHONPATH="$scratch/site" python3 "$scratch/site/bin/clotwatch" qualify "$scratch/scan" "$@"
"""


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *arguments], check=True)


def read_installed(path):
    """Versions by name, from `pip list --format=freeze`. A bare name stands for any version."""
    pairs = (line.partition("==")[::2] for line in path.read_text().split()) if path else ()
    return {canonicalize_name(name): version for name, version in pairs}


def gather_wheels(extra, installed, folder, pip_options):
    """Clotwatch and what it needs, less what is installed. pip's resolver would fetch gigabytes of that."""
    wheels, seen, pending = {}, set(), [Requirement(f"clotwatch[{extra}]")]
    while pending:
        wanted = pending.pop(0)
        name = canonicalize_name(wanted.name)
        version = installed.get(name) if name != "clotwatch" else None
        if version == "" or (version and wanted.specifier.contains(version, prereleases=True)):
            continue
        if name not in wheels:
            source = CHECKOUT if name == "clotwatch" else f"{name}{wanted.specifier}"
            pip("wheel", "--no-deps", "--wheel-dir", folder / name, *pip_options, source)
            (wheels[name],) = (folder / name).iterdir()
        (info,) = (path for path in ZipPath(wheels[name]).iterdir() if path.name.endswith(".dist-info"))
        for each in {"", *wanted.extras}:
            if (name, each) not in seen:
                seen.add((name, each))
                needs = map(Requirement, PathDistribution(info).requires or ())
                pending += [
                    need for need in needs if not need.marker or need.marker.evaluate({"extra": each})
                ]
    return list(wheels.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scan", type=Path, help="a folder with one de-identified CT angiogram with emboli")
    parser.add_argument("out", type=Path, help="a new folder")
    parser.add_argument("--extra", choices=["rtx", "gpu", "jetson"], default="rtx")
    parser.add_argument("--have", type=Path, help="that machine's `pip list --format=freeze`, to leave out")
    parser.add_argument("--find-links", help="a folder of wheels that are built already, such as pycuda's")
    parser.add_argument("--part-mib", type=int, default=48, help="the size of the largest file")
    parser.add_argument("--preset", type=int, default=6, help="xz's; 0 is quicker, and gives a larger bundle")
    options = parser.parse_args()
    options.out.mkdir(parents=True)
    with TemporaryDirectory() as scratch:
        folder, links = Path(scratch), ["--find-links", options.find_links] if options.find_links else []
        shutil.copytree(options.scan, folder / "scan")
        wheels = gather_wheels(options.extra, read_installed(options.have), folder / "wheels", links)
        pip("install", "--no-deps", "--no-compile", "--no-index", "--target", folder / "site", *wheels)
        archive = folder / "bundle.tar.xz"
        subprocess.run(
            ["tar", "-cf", archive, "-I", XZ.format(options.preset), "-C", folder, "site", "scan"], check=True
        )
        subprocess.run(
            ["split", "-d", f"-b{options.part_mib}M", archive, options.out / f"{archive.name}."], check=True
        )
        print(f"{archive.stat().st_size / 2**20:.0f} MiB: {', '.join(wheel.parent.name for wheel in wheels)}")
    (options.out / "qualify.sh").write_text(SCRIPT)


if __name__ == "__main__":
    main()
