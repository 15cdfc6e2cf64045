"""Fixtures and rules of the integration tests.

Run them as root. STACKD_BUILD names a build folder with -DSTACKD_TESTS=ON, by default build-test/:

    /usr/bin/python3 -m pytest tests/integration -k NAME

A typical test:

    from harness import gdb, workloads
    from harness.probes import uprobe

    def test_stack_equals_gdbs(client, spawn):
        program = workloads.build("chain.c")
        probe = uprobe(program, "leaf")
        process = spawn([program])            # held before its exec
        client.follow(process.pid)            # the BPF programs ignore all other processes
        client.attach(probe)
        process.run()                         # releases it and waits for its exit
        [stack] = client.stacks()             # one for each call made in BPF
        gdb.assert_same_frames(stack, gdb.backtraces([program], probe)[0])

`client.trace([program], probe)` does the five lines in the middle. Each module of harness/
documents its part. Whatever a fixture started ends with the test.

The markers in pytest.ini choose where a test runs; elsewhere it is deselected. A test skips only
through `@pytest.mark.needs(FEATURE)` or `features.require()`, or for lack of micromamba. With
CI=true only the first two may.
"""

import contextlib
import functools
import os
import shutil
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import features, machine, runtimes  # noqa: E402
from harness.cgroups import Cgroup  # noqa: E402
from harness.client import Client  # noqa: E402
from harness.daemon import Daemon  # noqa: E402
from harness.processes import Process  # noqa: E402
from native_support import EVENT, paused, start_held  # noqa: E402

# Emulation is slow, so a guest runs only what depends on the kernel: these modules, and single
# tests with a marker. A daemon takes seconds to start there, so these modules share one.
ON_EVERY_KERNEL = {
    "test_any_code",
    "test_bpftool",
    "test_beam",
    "test_call",
    "test_contention",
    "test_first_events",
    "test_kinds",
    "test_life_cycle",
    "test_native_stacks",
    "test_sampling",
    "test_unbound",
}

# Loading the BPF programs is most of a short test's time. So on the host the tests of each of these
# modules share a daemon, which lets go of all files whenever its last client leaves. It keeps its
# counters, its log and the runtimes that it has seen: a test that minds is marked new_daemon.
SHARE_A_DAEMON = {
    "test_any_code",
    "test_beam",
    "test_call",
    "test_checked_frames",
    "test_dotnet",
    "test_dump",
    "test_dump_runtimes",
    "test_forks",
    "test_formats",
    "test_go",
    "test_hotspot",
    "test_jit_engines",
    "test_js",
    "test_kinds",
    "test_life_cycle",
    "test_luajit",
    "test_luajit_steps",
    "test_luajit_versions",
    "test_names",
    "test_native_stacks",
    "test_perl",
    "test_php",
    "test_php_fpm",
    "test_python",
    "test_python_descriptions",
    "test_python_embedded",
    "test_python_greenlets",
    "test_python_servers",
    "test_refused_runtimes",
    "test_roots",
    "test_ruby",
    "test_run",
    "test_run_process",
    "test_sampling",
    "test_stackctl_output",
    "test_stackctl_probes",
    "test_stackctl_targets",
    "test_words",
    "test_words_runtimes",
}

# CI has time for one whole guest, that of the oldest kernel. In the others it runs these modules,
# and what needs a feature. In the newest it also runs what --brief does.
ON_NEWER_KERNELS_IN_CI = {"test_call", "test_kinds", "test_verifier"}

# These load every program again and again, which takes too long under emulation.
ON_THE_HOST_IN_CI = {"test_bpftool", "test_stackctl_daemon"}

# With --brief: what shows that every program loads and that each part of the BPF code is right. Of
# the runtimes' modules, the tests that are marked every_kernel run too.
BRIEF = {
    "test_each_command_on_this_kernel",
    "test_frames_that_need_the_full_cfi",
    "test_frames_that_stay_in_the_kernel",
    "test_pending_uretprobes",
}


def pytest_addoption(parser):
    parser.addoption("--brief", action="store_true", help="run a few tests of all the BPF code")
    parser.addoption("--relocations", action="store_true", help="check the CO-RE relocations")
    parser.addoption("--runtimes", action="store_true", help="run the runtimes' version matrices")
    parser.addoption("--rust", action="store_true", help="run the Rust crate and its examples")
    parser.addoption("--tools", action="store_true", help="run Debian's tools under stackctl run")


def pytest_configure(config):
    if os.geteuid() != 0:
        raise pytest.UsageError("the integration tests load BPF programs: run them as root")
    if not machine.BUILD.is_dir():
        raise pytest.UsageError(f"{machine.BUILD} is not a build folder: set STACKD_BUILD")
    if not machine.is_isolated():
        config.pluginmanager.getplugin("capturemanager").stop_global_capturing()
        machine.restart_isolated(config.invocation_params.args, not config.getoption("tools"))
    machine.prepare()


def _is_brief(item):
    of_a_runtime = hasattr(item.module, "RUNTIMES") and item.get_closest_marker("every_kernel")
    chosen = of_a_runtime or item.originalname in BRIEF
    return bool(chosen and not item.get_closest_marker("host_only"))


def _depends_on_the_kernel(item):
    # A test that needs a feature may be skipped on the host, so the guests keep it.
    is_marked = any(item.get_closest_marker(name) for name in ("every_kernel", "needs"))
    chosen = is_marked or item.path.stem in ON_EVERY_KERNEL
    return chosen and not item.get_closest_marker("host_only")


def _runs_here(item):
    if item.get_closest_marker("old_kernel") or machine.GUEST == "5.10":
        return bool(item.get_closest_marker("old_kernel")) and machine.GUEST == "5.10"
    for name in ("runtimes", "relocations", "rust", "tools"):
        if bool(item.get_closest_marker(name)) != item.config.getoption(name):
            return False
    if item.config.getoption("tools") and machine.CI and item.get_closest_marker("slow"):
        return False
    if item.config.getoption("brief"):
        return _is_brief(item)
    if bool(item.get_closest_marker("systemd")) != machine.UNDER_SYSTEMD:
        return False
    if machine.ARCHITECTURE == "aarch64":
        allowed = machine.GUEST or not item.get_closest_marker("guest_only")
        return bool(allowed and item.get_closest_marker("arm64"))
    if item.get_closest_marker("arm64_only"):
        return False
    if machine.CI and machine.GUEST and machine.KERNEL > (6, 1) and not machine.UNDER_SYSTEMD:
        if item.path.stem not in ON_NEWER_KERNELS_IN_CI and not item.get_closest_marker("needs"):
            return machine.GUEST == "newest" and _is_brief(item)
    if item.get_closest_marker("guest_only"):
        return bool(machine.GUEST)
    if item.get_closest_marker("host_only") or (machine.CI and item.path.stem in ON_THE_HOST_IN_CI):
        return not machine.GUEST
    return not machine.GUEST or machine.UNDER_SYSTEMD or _depends_on_the_kernel(item)


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if not _runs_here(item)])
    items[:] = filter(_runs_here, items)
    if not machine.GUEST:  # guests that run meanwhile need what these tests cache
        items.sort(key=_depends_on_the_kernel, reverse=True)
    for item in items:
        if not item.get_closest_marker("timeout"):
            installs = any(map(item.get_closest_marker, ("runtimes", "installs")))
            installing = runtimes.INSTALL_TIMEOUT if installs else 0
            item.add_marker(pytest.mark.timeout(5 * machine.TIMEOUT + installing))


def pytest_runtest_setup(item):
    for marker in item.iter_markers("needs"):
        features.require(*marker.args)


def _forbid_undeclared_skip(report):
    if machine.CI and report.skipped and features.SKIP_PREFIX not in str(report.longrepr):
        report.outcome = "failed"
        report.longrepr = f"a skip in CI must come from harness/features.py: {report.longrepr}"
        vars(report).pop("wasxfail", None)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    _forbid_undeclared_skip((yield).get_result())


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    _forbid_undeclared_skip((yield).get_result())


@pytest.fixture
def cleanup():
    """An ExitStack that unwinds when the test ends."""
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def scratch(cleanup):
    """A folder that every user can read, with a path short enough for sockets."""
    folder = Path(tempfile.mkdtemp(prefix="stackd-"))
    folder.chmod(0o755)
    cleanup.callback(shutil.rmtree, folder)
    cleanup.callback(machine.unmount_below, folder)
    return folder


def _runtimes_of(module):
    return getattr(module, "RUNTIMES", ["jit"])


@contextlib.contextmanager
def _shared_daemon(*flags, **options):
    with tempfile.TemporaryDirectory(prefix="stackd-") as folder:
        Path(folder).chmod(0o755)
        with contextlib.closing(Daemon(Path(folder), *flags, **options)) as daemon:
            yield daemon.start()


@pytest.fixture
def make_daemon(request, scratch, cleanup):
    """make_daemon(*flags, start=True, **options) gives a Daemon with its own socket and pins.

    Each runtime makes a daemon slower to start, so only the module's RUNTIMES are on.
    """

    def make(*flags, start=True, **options):
        options.setdefault("runtimes", _runtimes_of(request.module))
        folder = Path(tempfile.mkdtemp(prefix="daemon-", dir=scratch))
        folder.chmod(0o755)
        daemon = Daemon(folder, *flags, **options)
        cleanup.callback(daemon.close)
        return daemon.start() if start else daemon

    return make


@pytest.fixture(scope="session")
def guests_daemons(request):
    """guests_daemons(of_runtimes) gives one of the two shared Daemons."""
    every = ["*"]
    if machine.GUEST == "arm64":  # where CI tests few, and each takes long to verify
        modules = {item.module for item in request.session.items}
        every = sorted({name for module in modules for name in getattr(module, "RUNTIMES", ())})
    with contextlib.ExitStack() as stack:

        @functools.cache
        def start(of_runtimes):
            # An emulated worker on a busy host can take longer than the default over a runtime.
            patience = f"--worker-timeout={machine.TIMEOUT * 5}"
            chosen = every if of_runtimes else ["jit"]
            return stack.enter_context(_shared_daemon(patience, runtimes=chosen))

        yield start


@pytest.fixture(scope="module")
def modules_daemon(request):
    with _shared_daemon(runtimes=_runtimes_of(request.module)) as daemon:
        yield daemon


@pytest.fixture
def daemon(request, make_daemon):
    """A running Daemon that has no client. The test fails if it crashes.

    In a guest, the tests of runtimes share one that has all of them on. In the arm64 guest all the
    other tests share a second.
    """
    of_runtimes = hasattr(request.module, "RUNTIMES")
    shares = of_runtimes or request.path.stem in ON_EVERY_KERNEL or machine.GUEST == "arm64"
    if machine.GUEST and shares:
        shared = request.getfixturevalue("guests_daemons")(of_runtimes)
    elif request.path.stem in SHARE_A_DAEMON and not request.node.get_closest_marker("new_daemon"):
        shared = request.getfixturevalue("modules_daemon")
    else:
        yield make_daemon()
        return
    machine.wait_until(lambda: not shared.status()["sessions"], "the last test's clients to go")
    logged = len(shared.log)
    yield shared
    shared.resume()
    print(f"--- the daemon's log ---\n{shared.log[logged:]}")
    assert shared.process.poll() is None, "the daemon has ended"
    print({name: n for name, n in shared.status()["counters"].items() if "unreadable_" in name})


@pytest.fixture
def make_client(request, cleanup):
    """make_client(daemon=the fixture, connect=True, wrapper=(), **stackd_opts) gives a Client."""

    def make(daemon=None, connect=True, wrapper=(), **options):
        if connect:
            daemon = daemon or request.getfixturevalue("daemon")
        client = Client(wrapper)
        cleanup.callback(client.close)
        if connect:
            client.connect(daemon.socket, **options)
        return client

    return make


@pytest.fixture
def client(make_client, daemon):
    """A Client connected to `daemon` with the default options."""
    return make_client(daemon)


@pytest.fixture
def spawn(cleanup):
    """spawn(argv, held=True, loaded=False, cgroup=None, **popen_options) gives a Process."""
    return lambda argv, **options: cleanup.enter_context(Process(argv, **options))


@pytest.fixture
def cgroup(cleanup):
    """An empty Cgroup."""
    return cleanup.enter_context(Cgroup())


@pytest.fixture
def both_ways(daemon, client, spawn):
    """Yields the stacks of a run that the daemon walks, then of one that is indexed ahead.

    Of the latter, the kernel must walk all but `handed_over`, unless that is None.
    """

    def run(argv, *probes, handed_over=0, **options):
        for indexed in (False, True):
            process = start_held(spawn, argv, **options)
            client.follow(process.pid)
            client.attach(*(probes or [EVENT]))
            calls, deferred = len(client.calls()), client.counters()["deferred"]
            if indexed:
                client.watch(process.pid)
                process.run()
            else:
                with paused(daemon):
                    process.run()
            client.detach()
            stacks = client.stacks()[calls:]
            deferred = client.counters()["deferred"] - deferred
            yield stacks
            if handed_over is not None:
                assert deferred == (handed_over if indexed else len(stacks))

    return run
