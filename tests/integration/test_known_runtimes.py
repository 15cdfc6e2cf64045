"""A runtime whose file the daemon has seen has its frames from a process's first event.

Each test shows the daemon the file in one session. In the next, it keeps the daemon stopped while
another process of that file makes its calls. The checks are those of the runtime's own tests.
"""

import collections
import contextlib
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import beam_support
import dotnet_support
import go_support
import hotspot_support
import js_support
import perl_support
import php_support
import pytest
import python_support
import ruby_support
from harness import elf, interpreters, machine, probes, workloads
from harness.client import Client
from native_support import paused

RUNTIMES = ["*"]

PERL = Path("/usr/bin/perl")
PYTHON = Path("/usr/bin/python3").resolve()
GETPGID = probes.syscall("getpgid")


class Unaided:
    """Stands in for a Client, but watches nothing.

    The daemon is stopped from attach() until the test asks for the calls. With `late`, the client
    connects only once it is given a process, so that the daemon has no record of its mappings.
    """

    def __init__(self, daemon, client, cleanup, late):
        self._daemon, self.real, self._is_connected = daemon, client, False
        self._pause = cleanup.enter_context(contextlib.ExitStack())
        if not late:
            self._connect()

    def __getattr__(self, name):
        self._pause.close()
        return getattr(self.real, name)

    def _connect(self):
        if not self._is_connected:
            self.real.connect(self._daemon.socket, lines=True)
        self._is_connected = True

    def follow(self, *pids):
        self._connect()
        self.real.follow(*pids)

    def watch(self, pid):
        pass

    def attach(self, *probes_):
        self.real.attach(*probes_)
        self._pause.enter_context(paused(self._daemon))

    trace = Client.trace


@pytest.fixture
def unaided(daemon, make_client, cleanup):
    """unaided(check, late=False) calls check(client) in a session that is over when it returns.

    It gives the client for the next session.
    """

    def show(check, late=False):
        first = make_client(daemon, lines=True)
        check(first)
        first.close()
        machine.wait_until(lambda: not daemon.status()["binaries"], "the files to be let go")
        return Unaided(daemon, make_client(connect=False), cleanup, late)

    return show


def of_python(program):
    return lambda client: python_support.check_scenes(client, program, ["calls", "threads"])


def of_libpython():
    library = Path(sysconfig.get_config_var("LIBDIR"), sysconfig.get_config_var("INSTSONAME"))
    return of_python(python_support.shared_build(library))


def of_perl(program=None):
    return lambda client: perl_support.check_scenes(client, PERL, ["callbacks"], program)


def check_ruby(client):
    ruby = Path("/usr/bin/ruby")
    results = ruby_support.run_script(client, ruby, "scenes.rb", "classes", "fibers")
    ruby_support.assert_equal_to_backtrace(ruby, results)


def check_php(client):
    php = php_support.Php(php_support.DEBIANS_CONFIG)
    php_support.check_results(php_support.run_scenes(client, php, ["calls", "callbacks"]))


def check_node(client):
    js_support.check_scenes(client, workloads.tool("node"), [], 0, ["calls", "builtins", "arrays"])


def check_java(client):
    java = hotspot_support.debians("java")
    scenes = ["calls", "passes"]
    hotspot_support.check_scenes(
        client, java, "-XX:TieredStopAtLevel=1", scenes=scenes, rounds=1000
    )


def check_beam(client):
    beam_support.check_scenes(client, beam_support.DEBIAN, ["calls", "nifs"])


def check_dotnet(client):
    """Its assemblies are opened with its credentials, so it must live until the daemon looks."""

    def name_while_alive(process):
        process.release()
        process.wait_stopped()
        client.stacks()

    scenes = ["Calls", "Framework", "WaitForTest"]
    folder = dotnet_support.build("-optimize+", "-debug:portable")
    argv = [dotnet_support.root(8) / "dotnet", folder / "scenes.dll", *scenes]
    probe = probes.uprobe(folder / "libprobe.so", "python_probe")
    results = interpreters.run_reporting(client, argv, probe, between=name_while_alive)
    interpreters.assert_equal_to_reports(results, "dotnet")


CHECKS = {
    "python": lambda: of_python(PYTHON),
    "libpython": of_libpython,
    "perl": of_perl,
    "ruby": lambda: check_ruby,
    "php": lambda: check_php,
    "node": lambda: check_node,
    "java": lambda: check_java,
    "dotnet": lambda: check_dotnet,
    "beam": lambda: check_beam,
}
MARKS = {"perl": pytest.mark.every_kernel, "dotnet": pytest.mark.installs}


@pytest.mark.parametrize("late", [False, True], ids=["new", "running"])
@pytest.mark.parametrize("name", [pytest.param(it, marks=MARKS.get(it, ())) for it in CHECKS])
def test_frames_equal_the_runtimes_own(unaided, name, late):
    check = CHECKS[name]()
    client = unaided(check, late)
    check(client)
    counters = client.counters()
    assert counters["deferred"] == counters["ids"]


def test_frames_behind_a_library_that_was_just_loaded(daemon, make_client):
    """The library has no frame pointers, and the daemon has never seen it."""
    client = make_client(daemon, lines=True)

    def load_unseen(process):
        with paused(daemon):
            process.release()
            process.wait_stopped()
        client.stacks()

    flags = ["-shared", "-fPIC", "-fomit-frame-pointer"]
    addon = workloads.build("js/addon.c", flags=flags, name="addon.node")
    argv = [workloads.tool("node"), js_support.SCRIPTS / "late.js", addon]
    probe = probes.uprobe(addon, "js_probe")
    results = interpreters.run_reporting(client, argv, probe, between=load_unseen)
    interpreters.assert_equal_to_reports(results, "js")


@pytest.mark.parametrize("kind", ["perl", "js"])
def test_samples_of_a_process_that_was_running(unaided, spawn, kind):
    argv = [PERL, perl_support.SCRIPTS / "busy.pl"]
    if kind == "js":
        argv = [workloads.tool("node"), *js_support.PROGRAMS["compiler"][0]]
    client = unaided(lambda client: interpreters.sample(client, argv, 1), late=True)
    process = spawn(argv, held=False, stdout=subprocess.DEVNULL)
    process.wait_stopped()
    client.follow(process.pid)
    client.attach(probes.perf_event(99))
    process.release()
    client.real.wait_for_calls(40)
    client.real.detach()
    stacks = client.stacks()
    ends = collections.Counter(stack.end for stack in stacks)
    assert not ends["runtime_not_ready"] and ends["complete"] >= 0.9 * len(stacks), ends
    assert any(name for stack in stacks for name, _, _ in interpreters.frames_of(stack, kind))


def test_go_has_labels_and_switches_stacks(unaided, spawn):
    program = go_support.build("debian", "cgo-pie")
    labelled = probes.syscall("getpgid", flags=probes.USER | probes.LABELS)
    results = []

    def run(client):
        process = spawn([program, "labels"], held=False, stdout=subprocess.DEVNULL)
        other = spawn([program, "foreign"], held=False, stdout=subprocess.DEVNULL)
        process.wait_stopped()
        other.wait_stopped()
        client.follow(process.pid, other.pid)
        client.watch(process.pid)
        client.watch(other.pid)
        client.attach(labelled)
        process.run()
        other.run()
        results.append(client.stacks())

    run(unaided(run))
    watched, unwatched = results
    assert unwatched[1].labels["user"] == "zoë"
    assert [it.labels for it in unwatched[:3]] == [it.labels for it in watched[:3]]
    assert go_support.has_in_order(unwatched[-3], "runtime.asmcgocall", "main.foreign", "main.main")
    assert [(it.functions, it.end) for it in unwatched] == [
        (it.functions, "complete") for it in watched
    ]


ONE_LINER = "sub f { getpgrp(0) }\nf()"


def assert_one_liners(stacks, count):
    assert len(stacks) == count
    for stack in stacks:
        frames = [["main::f", "-e", 1], ["(main)", "-e", 2]]
        assert (perl_support.perl_frames(stack), stack.end) == (frames, "complete"), stack


def one_liners(*argv):
    return lambda client: client.trace([*argv, "-e", ONE_LINER], GETPGID)


def test_processes_that_live_a_moment(unaided):
    client = unaided(one_liners(PERL))
    loop = 'for i in $(seq 20); do env "$0" "$@"; done'
    assert_one_liners(one_liners("sh", "-c", loop, PERL)(client), 20)


def test_runtime_that_execs_itself(unaided):
    client = unaided(one_liners(PERL))
    assert_one_liners(one_liners(PERL, "-e", "exec @ARGV", "--", PERL)(client), 1)


def test_runtime_that_is_loaded_later(unaided, daemon, spawn):
    """The process is published, and has collected from another runtime, before it loads Perl."""
    [library] = {it.resolve() for it in workloads.LIBC.parent.glob("libperl.so.*")}
    host = workloads.SOURCES / "python" / "hosts_perl.py"
    client = unaided(one_liners(PYTHON, host, library))
    process = spawn([PYTHON, host, library, "--stop", "-e", ONE_LINER], held=False)
    process.wait_stopped()
    client.follow(process.pid)
    client.real.watch(process.pid)
    client.attach(GETPGID)
    process.run()
    [stack] = client.stacks()
    assert_one_liners([stack], 1)
    assert [name for name, _, _ in python_support.python_frames(stack)] == ["run", "<module>"]


def test_copy_in_an_overlay(unaided, scratch):
    lower, upper, work, merged = (scratch / it for it in ("lower", "upper", "work", "merged"))
    for folder in lower, upper, work, merged:
        folder.mkdir()
    shutil.copy(PERL, lower)
    options = f"lowerdir={lower},upperdir={upper},workdir={work}"
    machine.run(["mount", "-t", "overlay", "-o", options, "overlay", merged])
    assert_one_liners(one_liners(merged / "perl")(unaided(one_liners(PERL))), 1)


def test_file_that_was_rewritten_gives_no_frames_of_the_old_one(unaided, scratch):
    """It has the inode and the size that the daemon knows, and claims to be another version."""
    program = Path(shutil.copy(PYTHON, scratch))
    argv = [program, "-c", "import os; os.getpgid(0)"]
    client = unaided(lambda client: client.trace(argv, GETPGID))
    exported = machine.run(["nm", "--dynamic", PYTHON]).stdout
    address = int(re.search(r"(\w+) R Py_Version$", exported, re.M)[1], 16)
    [at] = [address - va + at for at, va, size in elf.segments(PYTHON) if 0 <= address - va < size]
    with program.open("r+b") as file:
        file.seek(at + 1)
        file.write(b"\x63")  # the micro version
    [stack] = client.trace(argv, GETPGID)
    assert (stack.end, python_support.python_frames(stack)) == ("runtime_not_ready", [])
