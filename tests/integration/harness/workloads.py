"""Programs to trace, compiled on demand and cached.

    program = build("chain.c", compiler="clang")
    library = build("plugin.c", flags=["-shared", "-fPIC"], name="libplugin.so")
    program = build("main.c", "part.S", libraries=[library])

Results are shared between tests and runs: copy one before changing or deleting it.
"""

import re
import shutil
from pathlib import Path

from . import cache, machine

SOURCES = machine.ROOT / "tests" / "workloads"
LIBC = Path("/usr/lib/x86_64-linux-gnu/libc.so.6")

_COMPILERS = {".cc": "g++", ".cpp": "g++", ".rs": "rustc"}
_C_FLAGS = ["-O2", "-g", "-fomit-frame-pointer", "-pthread", f"-I{SOURCES}"]
_RUST_FLAGS = ["-Copt-level=2", "-g", "-Cforce-frame-pointers=no", "--edition=2021"]


def tool(name):
    """Prefers Debian's build of a program, which is the one that the guests have."""
    path = shutil.which(name, path="/usr/bin:/usr/sbin") or shutil.which(name)
    assert path, f"{name} is missing: run scripts/install-packages test"
    return path


def _with_includes(paths):
    files = list(paths)
    for file in files:
        for name in re.findall(r'^#\s*include "(.+)"', file.read_text(errors="replace"), re.M):
            candidates = [(folder / name).resolve() for folder in (file.parent, SOURCES)]
            files += [path for path in set(candidates) if path.exists() and path not in files]
    return sorted(files)


def build(*sources, compiler=None, flags=(), libraries=(), name=None):
    """Compiles at -O2 -g without frame pointers, and returns the result's path.

    `sources` are absolute or relative to tests/workloads. The first one gives the default
    compiler and name. `flags` come last, so they override. `libraries` are earlier results to
    link with.
    """
    paths = [SOURCES / source for source in sources]
    compiler = compiler or _COMPILERS.get(paths[0].suffix, "gcc")
    name = name or paths[0].stem
    defaults = _RUST_FLAGS if compiler == "rustc" else _C_FLAGS
    command = [tool(compiler), *defaults, *paths, *libraries, *flags]
    inputs = [command[0], *_with_includes(paths), *libraries]
    key = [name, command, [cache.identity(path) for path in inputs]]
    return cache.folder(key, lambda draft: machine.run([*command, "-o", draft / name])) / name


def build_text(text, filename="program.c", **options):
    """The same for source text that the test made."""
    folder = cache.folder([filename, text], lambda draft: (draft / filename).write_text(text))
    return build(folder / filename, **options)
