"""Installs the conda-forge packages that a file lists into a folder: install_from_conda.py LIST FOLDER."""

import asyncio
import os
import sys
from pathlib import Path

from rattler import VirtualPackage, install, solve


async def main(listing: Path, folder: str) -> None:
    records = await solve(["conda-forge"], listing.read_text().split(), virtual_packages=VirtualPackage.detect())
    await install(records, folder, show_progress=False)


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]), sys.argv[2]))
    # One of rattler's threads may still be handing over the result, and Python aborts if it shuts down under that
    # thread. Nothing can join it, and every file is written by now, so the shutdown is left out.
    sys.stdout.flush()
    os._exit(0)
