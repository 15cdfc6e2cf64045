""".NET from conda-forge, and programs for it. The oldest SDK compiles them for every runtime."""

import json
import os
import shutil

from harness import cache, machine, runtimes, workloads
from python_support import extension

SDK = "dotnet-sdk=8"
PACKAGES = {8: SDK, 9: "dotnet-runtime=9", 10: "dotnet-runtime=10"}
SOURCES = sorted((workloads.SOURCES / "dotnet").glob("*.cs"))
FRAMEWORK = {"name": "Microsoft.NETCore.App", "version": "8.0.0"}
ENVIRONMENT = {**os.environ, "DOTNET_CLI_TELEMETRY_OPTOUT": "1"}


def root(major):
    return runtimes.install(PACKAGES[major]) / "lib" / "dotnet"


def compiler(major, output, *flags, sources=SOURCES):
    """The command that runs the C# compiler on one of the runtimes."""
    [csc] = root(8).glob("sdk/*/Roslyn/bincore/csc.dll")
    references = root(8).glob("packs/Microsoft.NETCore.App.Ref/*/ref/*/*.dll")
    host = [root(major) / "dotnet", "exec", "--roll-forward", "LatestMajor", csc]
    options = ["-nologo", "-unsafe", "-deterministic", *flags, f"-out:{output}"]
    return [*host, *options, *(f"-r:{path}" for path in references), *sources]


def build(*flags):
    """The folder with scenes.dll, and the library whose function it calls."""

    def fill(folder):
        machine.run(compiler(8, folder / "scenes.dll", *flags), env=ENVIRONMENT)
        options = {"rollForward": "LatestMajor", "framework": FRAMEWORK}
        (folder / "scenes.runtimeconfig.json").write_text(json.dumps({"runtimeOptions": options}))
        shutil.copy(extension(), folder)

    key = [SDK, flags, SOURCES, [cache.identity(path) for path in (*SOURCES, extension())]]
    return cache.folder(key, fill)
