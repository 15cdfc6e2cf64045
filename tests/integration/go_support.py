"""Builds and runs tests/workloads/go."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from harness import cache, machine, runtimes, workloads

DEBIAN = Path("/usr/bin/go").resolve()
SOURCES = workloads.SOURCES / "go"
PLUGIN_SOURCES = workloads.SOURCES / "go_plugins"
ARCH_HEADER = workloads.ARCH_SOURCES / "go_foreign.h"

# How to link: whether with cgo, and the flags.
BUILDS = {
    "plain": (False, []),
    "stripped": (False, ["-ldflags=-s -w"]),
    "pie": (False, ["-buildmode=pie", "-ldflags=-s -w"]),
    "cgo": (True, ["-ldflags=-linkmode=external"]),
    "cgo-pie": (True, ["-buildmode=pie", "-ldflags=-linkmode=external -s -w"]),
    "cgo-pie-symbols": (True, ["-buildmode=pie", "-ldflags=-linkmode=external -w"]),
    "lld": (True, ["-buildmode=pie", "-ldflags=-linkmode=external -s -w -extldflags=-fuse-ld=lld"]),
    "library": (True, ["-buildmode=c-shared", "-ldflags=-s -w"]),
    "archive": (True, ["-buildmode=c-archive"]),
    "plugin": (True, ["-buildmode=plugin", "-ldflags=-s -w"]),
    "plugin-symbols": (True, ["-buildmode=plugin"]),
    "plugins": (True, ["-buildmode=plugin", "-ldflags=-s -w -buildid="]),
    "linkshared": (True, ["-linkshared", "-ldflags=-s -w -r $ORIGIN"]),
}

# The kind "plugins" passes through so many others, which is more than a process may have runtimes.
RELAYS = 4

# conda-forge lacks these, so an older Go fetches them.
DOWNLOADED = {"1.27": "go1.27.3"}


def toolchain(version):
    if version == "debian":
        return DEBIAN
    if version == "path":
        return "go"
    if version not in DOWNLOADED:
        return runtimes.install(f"go-nocgo={version}") / "bin" / "go"
    env = {**os.environ, "GOTOOLCHAIN": DOWNLOADED[version], "GOFLAGS": "-modcacherw"}
    env["GOMODCACHE"] = str(runtimes.FOLDER / "go-modules")
    command = [toolchain("1.26"), "env", "GOROOT"]
    root = machine.run(command, env=env, timeout=runtimes.INSTALL_TIMEOUT).stdout
    return Path(root.strip()) / "bin" / "go"


def build(version, kind):
    """The program, which has any plugins and shared libraries beside it."""
    go = toolchain(version)
    cgo, flags = BUILDS[kind]
    # Go's own cache does not see a change of a header outside the package.
    header = f"-I{ARCH_HEADER.parent} -DHEADER_{cache.identity(ARCH_HEADER)}"
    env = {
        "PATH": os.environ["PATH"],
        "GOCACHE": os.environ.get("GOCACHE", str(machine.BUILD / "go-cache")),
        "GOPATH": str(machine.BUILD / "go-path"),
        "GOTOOLCHAIN": "local",
        "CGO_ENABLED": str(int(cgo)),
        "CGO_CFLAGS": f"-O2 -g -fomit-frame-pointer {header}",
        "CC": "/usr/bin/gcc",
    }

    def run_go(*arguments, cwd=SOURCES):
        command = [go, arguments[0], "-buildvcs=false", *arguments[1:]]
        workloads.run_compiler(command, cwd=cwd, env=env, timeout=runtimes.INSTALL_TIMEOUT)

    def compile_plugins(folder):
        run_go("build", *flags, "-o", folder / "workload.so")
        for i in range(RELAYS if kind == "plugins" else 0):
            # A plugin that is given as a file is named after its content.
            source = folder / f"relay{i}.go"
            source.write_text(f"{(PLUGIN_SOURCES / 'relay.go').read_text()}// {i}\n")
            run_go("build", *flags, "-o", source.with_suffix(".so"), source)
        run_go("build", *flags[1:], "-o", folder / "workload", PLUGIN_SOURCES / "host.go")

    def compile_shared(folder):
        packages = ["-pkgdir", folder / "packages"]
        run_go("install", *packages, "-buildmode=shared", "runtime", "sync/atomic")
        run_go("build", *packages, *flags, "-o", folder / "workload")
        shutil.copy(*(folder / "packages").glob("*.so"), folder)
        shutil.rmtree(folder / "packages")

    def compile_into(folder):
        if kind.startswith("plugin"):
            compile_plugins(folder)
        elif kind == "linkshared":
            compile_shared(folder)
        else:
            run_go("build", *flags, "-o", folder / "workload")

    sources = sorted([*SOURCES.iterdir(), *PLUGIN_SOURCES.iterdir()])
    key = [go, cgo, flags, header, [cache.identity(path) for path in sources]]
    return cache.folder(key, compile_into) / "workload"


def files_with(program, function):
    """Those of the program and the libraries beside it that define a function."""
    files = [program, *program.parent.glob("*.so")]
    return [it for it in files if f" {function}\n" in machine.run(["nm", it]).stdout]


def as_in_program(function):
    """In a plugin, the package main goes by the name of its module."""
    return function and re.sub(r"^workload\.", "main.", function)


def renamed(stacks):
    for stack in stacks:
        stack.frames = [it._replace(function=as_in_program(it.function)) for it in stack.frames]
    return stacks


def run(client, spawn, program, mode, *probes):
    """Runs a mode, watched. Returns the stacks, and runtime.Callers' frames at each probe."""
    process = spawn([program, mode], held=False, stdout=subprocess.PIPE, text=True)
    process.wait_stopped()
    client.follow(process.pid)
    client.watch(process.pid)
    client.attach(*probes)
    output = process.run()
    client.detach()
    return renamed(client.samples()), parse_callers(output)


def parse_callers(output):
    return [list(map(as_in_program, line.strip().split("\t"))) for line in output.splitlines()]


def callers(stack):
    """The frames above main.probe, written as the workload writes them."""
    frames = stack.frames[stack.functions.index("main.probe") + 1 :]
    return [f"{frame.function}|{frame.file}|{frame.line}" for frame in frames]


def has_in_order(stack, *functions):
    rest = iter(stack.functions)
    return all(function in rest for function in functions)
