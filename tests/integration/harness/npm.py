"""Packages from npm, which are kept beside the runtimes."""

import re
import shutil
import tempfile

from . import machine, workloads
from .runtimes import FOLDER, INSTALL_TIMEOUT


def install(package):
    """The folder of a package that needs no others, given as npm takes it."""
    folder = FOLDER / ("npm-" + re.sub(r"[^\w.]+", "-", package))
    if not folder.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=FOLDER) as draft:
            options = ["--ignore-scripts", "--no-audit", "--prefix", draft]
            command = [workloads.tool("npm"), "install", *options, f"it@npm:{package}"]
            machine.run(command, timeout=INSTALL_TIMEOUT)
            shutil.move(f"{draft}/node_modules/it", folder)
    return folder
