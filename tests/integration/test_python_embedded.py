"""A stripped program that has CPython linked in, and exports none of its symbols."""

import platform
import sysconfig
from pathlib import Path

import pytest
from harness import interpreters, machine, workloads
from harness.probes import syscall
from python_support import (
    ENVIRONMENT,
    SCRIPTS,
    assert_equal_to_traceback,
    from_conda,
    stripped,
    version_id,
)
from test_python_versions import VERSIONS
from test_refused_runtimes import UNREAD, changed_copy, trace

RUNTIMES = ["python", "jit"]

PYTHON = Path("/usr/bin/python3").resolve()
LIBRARY = Path(sysconfig.get_config_var("LIBPL"), sysconfig.get_config_var("LIBRARY"))

# lld leaves a pointer's value only in its relocation.
LINKS = {
    "fixed": (LIBRARY, "-no-pie"),
    "relocated": (LIBRARY.with_stem(f"{LIBRARY.stem}-pic"), "-fuse-ld=lld"),
}


def embedder(library, option):
    flags = ["-s", option, "-lm", "-lz", "-lexpat"]
    program = workloads.build("python_main.c", libraries=[library], flags=flags, name="embedder")
    assert "PyCode_Type" not in machine.run(["nm", "--dynamic", program]).stdout
    return program


def without_symbols(python, folder):
    """A stripped copy in which the names that stackd looks for are others."""
    copy = stripped(python, folder)
    for name in b"PyCode_Type", b"PyEval_EvalFrameDefault":
        changed_copy(copy, copy, name + b"\0", name.upper() + b"\0")
    return copy


def check_frames(client, python):
    argv = [python, "-S", SCRIPTS / "embedded.py"]
    results = interpreters.run_reporting(client, argv, syscall("fsync"), ENVIRONMENT)
    assert_equal_to_traceback(results)


@pytest.mark.parametrize("link", LINKS)
def test_frames_equal_tracebacks(client, link):
    check_frames(client, embedder(*LINKS[link]))


def test_complaint_in_the_cold_part_leads_to_the_eval_function(client, scratch):
    check_frames(client, without_symbols(PYTHON, scratch))


def test_without_its_eval_function_it_is_suspected(daemon, scratch):
    program = embedder(*LINKS["fixed"])
    changed = changed_copy(program, scratch / "other", b"unknown opcode\0", b"strange opcode\0")
    ends, [line] = trace(daemon, changed, "-Sc", "import posix; posix.getppid()")
    assert ends == {"runtime_unsupported"}
    assert line.endswith(f"Python {platform.python_version()}, {UNREAD}") and str(changed) in line


def test_program_that_only_carries_python_is_left_alone(daemon):
    """It has the whole file among its data and its constants, and the section of _PyRuntime."""
    sections = [".data", ".rodata", '.PyRuntime,\\"aw\\"']
    carry = '__asm__(".section {}; .balign 8; .incbin \\"{}\\"; .text");\n'
    text = "".join(carry.format(section, PYTHON) for section in sections)
    text += "int getppid(void); int main(void) { return !getppid(); }"
    program = workloads.build_text(text, flags=["-s", "-no-pie"])
    assert trace(daemon, program) == ({"complete"}, [])


@pytest.mark.runtimes
@pytest.mark.parametrize("version", VERSIONS, ids=version_id)
def test_versions(client, scratch, version):
    check_frames(client, without_symbols(from_conda(version), scratch))


@pytest.mark.runtimes
def test_older_version_is_named(daemon, scratch):
    python = without_symbols(from_conda("3.7.12"), scratch)
    ends, [line] = trace(daemon, python, "-Sc", "import posix; posix.getppid()")
    assert ends == {"runtime_unsupported"} and line.endswith(f"Python 3.7.12, {UNREAD}")
