"""Programs to trace, compiled on demand and cached.

    program = build("chain.c", compiler="clang")
    library = build("plugin.c", flags=["-shared", "-fPIC"], name="libplugin.so")
    program = build("main.c", "part.S", libraries=[library])

Results are shared between tests and runs: copy one before changing or deleting it.
"""

import json
import re
import shutil
from pathlib import Path

from . import cache, machine

SOURCES = machine.ROOT / "tests" / "workloads"
ARCH_SOURCES = SOURCES / "arch" / machine.ARCHITECTURE
LIBC = Path(f"/usr/lib/{machine.MULTIARCH}/libc.so.6")

_COMPILERS = {".cc": "g++", ".cpp": "g++", ".rs": "rustc"}
_C_FLAGS = [
    "-O2",
    "-g",
    "-fomit-frame-pointer",
    "-pthread",
    f"-I{SOURCES}",
    f"-iquote{ARCH_SOURCES}",
]
_RUST_FLAGS = ["-Copt-level=2", "-g", "-Cforce-frame-pointers=no", "--edition=2021"]


def tool(name):
    """Prefers Debian's build of a program, which is the one that the guests have."""
    path = shutil.which(name, path="/usr/bin:/usr/sbin") or shutil.which(name)
    assert path, f"{name} is missing: run scripts/install-packages test"
    return path


def _builder():
    """The port of tests/vm/builder, in a guest that has no compilers of its own."""
    for name in Path("/sys/class/virtio-ports").glob("*/name") if machine.GUEST else ():
        if name.read_text() == "builder\n":
            return Path("/dev", name.parent.name)
    return None


def run_compiler(argv, cwd=None, env=None, **options):
    """As machine.run(), but by the host's cross compiler where that has to be."""
    if not _builder():
        machine.run(argv, cwd=cwd, env=env, **options)
        return
    request = {"argv": argv, "cwd": cwd, "env": env}
    with open(_builder(), "r+b", buffering=0) as port:
        port.write(json.dumps(request, default=str).encode() + b"\n")
        reply = json.loads(port.readline())
    assert reply["status"] == 0, f"{argv} gave {reply['status']}:\n{reply['output']}"


def _with_includes(paths):
    files = list(paths)
    for file in files:
        for name in re.findall(r'^#\s*include "(.+)"', file.read_text(errors="replace"), re.M):
            candidates = [
                (folder / name).resolve() for folder in (file.parent, SOURCES, ARCH_SOURCES)
            ]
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
    program = [] if _builder() else [tool(compiler)]
    command = [*(program or [compiler]), *defaults, *paths, *libraries, *flags]
    inputs = [*program, *_with_includes(paths), *libraries]
    key = [name, command, [cache.identity(path) for path in inputs]]
    return cache.folder(key, lambda draft: run_compiler([*command, "-o", draft / name])) / name


def build_text(text, filename="program.c", **options):
    """The same for source text that the test made."""
    folder = cache.folder([filename, text], lambda draft: (draft / filename).write_text(text))
    return build(folder / filename, **options)
