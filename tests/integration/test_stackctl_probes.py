"""stackctl trace: each kind of probe, how names are resolved, and values."""

import errno
import os
import shutil

import pytest
from harness import elf, gdb, machine, probes, workloads
from stackctl_support import Tracer, functions, instructions, target, trace


@pytest.fixture
def own_libc(scratch):
    """An environment in which programs use a copy of libc that no other process maps."""
    shutil.copy(workloads.LIBC, scratch)
    return {"LD_LIBRARY_PATH": str(scratch)}


@pytest.mark.parametrize("kind", ["uprobe", "uretprobe", "tracepoint"])
@pytest.mark.arm64
@pytest.mark.slow
def test_stack_equals_gdbs(daemon, kind):
    program = workloads.build("chain.c")
    text, probe = f"{kind}:{program}:leaf", probes.uprobe(program, "leaf", kind)
    if kind == "tracepoint":
        text, probe = "tracepoint:syscalls:sys_enter_getpgid", probes.syscall("getpgid")
    [event] = trace(daemon, text, "--", program)
    gdb.assert_same_frames(event, gdb.backtraces([program], probe)[0])


@pytest.mark.arm64
@pytest.mark.slow
def test_raw_tracepoint_with_kernel_frames(daemon):
    events = trace(daemon, "rawtracepoint:sys_enter", "--kernel", "--", workloads.build("chain.c"))
    [event] = [event for event in events if "leaf" in functions(event)]
    kinds = [frame.kind for frame in event.frames]
    assert kinds == sorted(kinds) and set(kinds) == {"kernel", "native"}
    assert machine.ARCH.SYSCALL_DISPATCHER in functions(event)


@pytest.mark.needs("kprobe")
@pytest.mark.arm64
@pytest.mark.slow
def test_kprobes(daemon):
    command = ["--", workloads.build("chain.c")]
    getpgid, pwrite = probes.handler("getpgid"), probes.handler("pwrite64")
    [entry] = trace(daemon, f"kprobe:{getpgid}", "--kernel", *command)
    assert functions(entry)[0] == getpgid and "leaf" in functions(entry)
    events = trace(daemon, f"kretprobe:{pwrite}", "--value=retval", "--", target(), "values")
    assert [event.value for event in events] == [-errno.EBADF] * 3


@pytest.mark.parametrize(
    "probe, value, expected",
    [
        ("uprobe:{}:mark", "arg0", [10, 20, 30]),
        ("uprobe:{}:mark", "arg1", [25, 25, 25]),
        ("uretprobe:{}:mark", "retval", [-15, -5, 5]),
        ("usdt:{}:shop:sale", "arg1", [-100, -200, -300]),
        ("usdt:{}:sale", None, [1, 1, 1]),
        ("usdt:{}:shop:global", None, [1, 1, 1]),
        ("tracepoint:syscalls:sys_enter_pwrite64", "arg2", [3, 6, 9]),
        ("tracepoint:syscalls:sys_exit_pwrite64", "retval", [-errno.EBADF] * 3),
    ],
)
@pytest.mark.arm64
@pytest.mark.slow
def test_values(daemon, probe, value, expected):
    option = ["--value", value] if value else []
    events = trace(daemon, probe.format(target()), *option, "--", target(), "values")
    assert [event.value for event in events] == expected


def test_address_in_a_stripped_program(daemon, scratch):
    program, stripped = target(flags=["-no-pie"]), scratch / "stripped"
    machine.run(["strip", "-o", stripped, program])
    address = elf.address_of(program, "hidden")
    [event] = trace(daemon, f"uprobe:{stripped}:{address:#x}", "--", stripped, "once")
    leaf = event.frames[0]
    assert (leaf.function, leaf.offset, leaf.address, leaf.ip) == (None, None, address, address)


@pytest.mark.arm64
@pytest.mark.slow
def test_offset_into_a_function(daemon):
    start, _, third, *_ = instructions(target(), "hidden")
    [event] = trace(daemon, f"uprobe:{target()}:hidden+{third - start}", "--", target(), "once")
    assert (event.frames[0].address, functions(event)[:2]) == (third, ["hidden", "main"])


def test_name_from_a_debug_file(daemon, scratch):
    program, debug = scratch / "stripped", scratch / "stripped.debug"
    machine.run(["objcopy", "--only-keep-debug", target(), debug])
    machine.run(["objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", target(), program])
    [event] = trace(daemon, f"uprobe:{program}:hidden", "--", program, "once")
    assert event.frames[0].address == elf.address_of(target(), "hidden")


def test_demangled_name_means_every_overload(daemon):
    source = """namespace n {
        __attribute__((noipa)) void f(int) {}
        __attribute__((noipa)) void f(const char *) {} }
        int main() { n::f(1); n::f(""); }"""
    program = workloads.build_text(source, "overloads.cc")
    assert len(trace(daemon, f"uprobe:{program}:n::f", "--", program)) == 2
    assert len(trace(daemon, f"uprobe:{program}:n::f(char const*)", "--", program)) == 1


@pytest.mark.parametrize(
    "function, hits",
    [("realpath", 1), ("realpath@GLIBC_2.3", 1), ("realpath@GLIBC_2.2.5", 0)],
)
def test_symbol_versions(daemon, own_libc, function, hits):
    source = '#include <stdlib.h>\nint main(void) { return !realpath("/", 0); }'
    command = ["--", workloads.build_text(source)]
    assert len(trace(daemon, f"uprobe:libc:{function}", *command, env=own_libc)) == hits


@pytest.mark.arm64
@pytest.mark.slow
def test_ifunc_is_probed_in_its_implementation(daemon, own_libc):
    command = ["--", target(), "indirect"]
    events = trace(daemon, "uretprobe:c:strlen", "--value=retval", *command, env=own_libc)
    assert [e.value for e in events if functions(e)[0] == "indirect"] == [len(str(target()))]


def test_program_name_is_found_in_path(daemon):
    path = {"PATH": f"{target().parent}:{os.environ['PATH']}"}
    command = ["--", "sh", "-c", "stackctl_target once"]
    assert len(trace(daemon, "uprobe:stackctl_target:mark", *command, env=path)) == 1


@pytest.mark.parametrize("probe", ["uprobe:libc:getpgid", "uprobe:{}/link:indirect"])
def test_files_are_found_in_the_targets_root(daemon, spawn, scratch, probe):
    inner = scratch / "inner"
    inner.mkdir()
    script = f"""mount -t tmpfs tmpfs {inner} && cd {inner} && cp {workloads.LIBC} {target()} . &&
        ln -s {inner}/stackctl_target link && LD_LIBRARY_PATH=. exec ./stackctl_target stopped"""
    process = spawn(["unshare", "--mount", "sh", "-c", script], held=False)
    process.wait_stopped()
    arguments = [probe.format(inner), "--socket", daemon.socket, "--pid", process.pid]
    tracer = Tracer(spawn, scratch, *arguments).wait_ready()
    process.run()
    [event] = tracer.finish()
    assert event.frames[0].module.startswith(str(inner)) and "main" in functions(event)


def test_tracefs_is_mounted_unseen(daemon, scratch):
    hide = 'mount -t tmpfs tmpfs /sys/kernel/tracing && exec "$@"'
    wrapper = ["unshare", "--mount", "sh", "-c", hide, "sh"]
    seen = scratch / "seen"
    command = ["--", "sh", "-c", f"ls /sys/kernel/tracing >{seen}; cat /proc/mounts >>{seen}"]
    assert trace(daemon, "tracepoint:syscalls:sys_enter_openat", *command, wrapper=wrapper)
    assert seen.read_text() == machine.run([*wrapper, "cat", "/proc/mounts"]).stdout
