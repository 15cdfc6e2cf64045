"""stackctl trace: whose events are taken, and how a trace ends."""

import os
import pty
import secrets
import shutil
import signal
import subprocess

import pytest
from harness import elf, machine, workloads
from stackctl_support import STACKCTL, Tracer, functions, parse, run, target, trace


@pytest.fixture
def marks(daemon):
    """The arguments that trace mark() with its first argument as the value."""
    return [f"uprobe:{target()}:mark", "--value", "arg0", "--socket", daemon.socket]


@pytest.mark.parametrize("wrapper", [[], ["unshare", "--pid", "--fork"]], ids=["plain", "nested"])
def test_command_is_followed_into_threads_and_children(marks, wrapper):
    result = run("trace", *marks, "-f", "json", "--", target(), "family", wrapper=wrapper)
    process, thread, child, grandchild = events = parse(result.stdout)
    assert [event.value for event in events] == [1, 2, 3, 4]
    assert process.pid == process.tid == thread.pid != thread.tid
    assert len({process.pid, child.pid, grandchild.pid}) == 3
    assert all(functions(event)[:2] == ["mark", "hidden"] for event in events)
    assert {event.end for event in events} == {"complete"}


@pytest.mark.arm64
@pytest.mark.slow
def test_command_is_traced_from_its_first_instruction_and_no_earlier(daemon):
    source = f'void _start(void) {{ asm("{machine.ARCH.EXIT}"); }}'
    program = workloads.build_text(source, flags=["-nostdlib", "-static"], name="bare")
    for probe in (f"uprobe:{program}:_start", "rawtracepoint:sys_enter"):
        [event] = trace(daemon, probe, "--", program)
        assert (event.comm, functions(event)[0]) == ("bare", "_start")


def test_command_leaves_out_other_processes(marks, spawn, scratch):
    tracer = Tracer(spawn, scratch, *marks, "--", target(), "forever", "1")
    assert tracer.process.stdout.readline() == b"marked\n"
    machine.run([target(), "once", "2"])
    events = tracer.finish(signal.SIGTERM, status=128 + signal.SIGTERM)
    assert [event.value for event in events] == [1]


@pytest.mark.new_daemon
def test_libraries_are_indexed_before_the_command_runs(daemon, spawn, scratch):
    library = workloads.build_text("void f(void) {}", flags=["-shared"], name="libearly.so")
    # This loader maps nothing, so the daemon can't learn of the libraries from the command.
    loader = workloads.build_text(
        "void _start(void) { for (;;); }", flags=["-static-pie", "-nostdlib"]
    )
    program = workloads.build_text(
        "void f(void); int main(void) { f(); }",
        flags=[f"-Wl,--dynamic-linker={loader}"],
        libraries=[library],
    )
    wanted = {elf.build_id(path) for path in (program, library, workloads.LIBC)}
    probe = "tracepoint:syscalls:sys_enter_getpgid"
    Tracer(spawn, scratch, probe, "--socket", daemon.socket, "--", program)

    def indexed():
        return {binary["build_id"] for binary in daemon.status()["binaries"] if binary["rows"]}

    machine.wait_until(lambda: indexed() >= wanted, "the command's files to be indexed")


def test_hot_probe_from_the_start_loses_nothing(daemon):
    program = workloads.build("chain.c")
    events = trace(daemon, f"uprobe:{program}:leaf", "--", program, "5000")
    assert len(events) == 5000 and len({event.canonical_id for event in events}) == 1


@pytest.mark.parametrize("flags, values", [([], [1, 2, 3, 4]), (["--no-children"], [1, 2])])
def test_pid_takes_threads_and_future_descendants(marks, spawn, scratch, flags, values):
    process = spawn([target(), "family"])
    tracer = Tracer(spawn, scratch, *marks, "--pid", process.pid, *flags).wait_ready()
    machine.run([target(), "once", "9"])
    process.run()
    events = tracer.finish()
    assert [event.value for event in events] == values
    assert [event.pid for event in events[:2]] == [process.pid] * 2


def start_tree(spawn):
    """A shell whose grandchild waits for a line, and then marks."""
    inner = f"echo ready; read go; exec {target()} once 7"
    argv = ["sh", "-c", 'sh -c \'sh -c "$0"; true\' "$0"; true', inner]
    process = spawn(argv, held=False, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    process.stdout.readline()
    return process


def test_pid_takes_present_descendants(marks, spawn, scratch):
    process, other = start_tree(spawn), start_tree(spawn)
    tracer = Tracer(spawn, scratch, *marks, "--pid", process.pid).wait_ready()
    other.communicate(b"\n")
    process.communicate(b"\n")
    assert [event.value for event in tracer.finish()] == [7]


def test_empty_recording_says_what_was_seen(marks, spawn, scratch, cgroup):
    def hint(*arguments):
        return run("trace", *marks, "-d", "10ms", *arguments).stderr.splitlines()[-2]

    pid = start_tree(spawn).pid
    assert "the target's 3 processes never hit the probe; see" in hint("--pid", pid)
    assert "--no-children left out its 2 descendants" in hint("--pid", pid, "--no-children")
    assert "has no process" in hint("--cgroup", cgroup.path)
    filtered = run("trace", *marks, "--label", "a=b", "--", target(), "once")
    assert "had the labels of --label" in filtered.stderr


@pytest.mark.parametrize("form", ["{} --pid {}", "{},{} --no-children"])
def test_several_pids_until_the_last_has_ended(daemon, spawn, scratch, form):
    """Each has its own file of the name that is probed."""
    programs = [target(), shutil.copy(target(), scratch)]
    processes = [spawn([it, "stopped"], held=False) for it in programs]
    for process in processes:
        process.wait_stopped()
    pids = [process.pid for process in processes]
    arguments = [f"uprobe:{target().name}:mark", "--socket", daemon.socket, "--pid"]
    tracer = Tracer(spawn, scratch, *arguments, *form.format(*pids).split()).wait_ready()
    for process in processes:
        process.run()
    assert [event.pid for event in tracer.finish()] == pids


@pytest.mark.parametrize("spelling", ["path", "name"])
def test_cgroup(marks, spawn, scratch, cgroup, spelling):
    tracer = Tracer(spawn, scratch, *marks, "--cgroup", getattr(cgroup, spelling)).wait_ready()
    machine.run([target(), "once", "9"])
    spawn([target(), "family"], cgroup=cgroup).run()
    assert [event.value for event in tracer.finish(signal.SIGINT)] == [1, 2, 3, 4]


def test_containers_and_units_are_found_by_their_cgroups(marks, spawn, scratch, cgroup):
    """The folders are named as Docker, Podman, containerd, CRI-O and systemd name them."""
    ids = [secrets.token_hex(32) for _ in range(5)]
    unit = f"test-{secrets.token_hex(8)}"
    taken = [f"docker-{ids[0]}.scope", f"docker/{ids[1]}", f"libpod-{ids[2]}.scope/container"]
    taken += [f"pod.slice:cri-containerd:{ids[3]}", f"crio-{ids[4]}", f"{unit}.service"]
    others = [f"libpod-conmon-{ids[2]}.scope", f"user/{unit}.service", f"{unit}-2.service"]
    others += [f"docker-{ids[0][:20]}{ids[1][20:]}.scope"]
    for folder in taken + others:
        (cgroup.path / folder).mkdir(parents=True)
    words = [ids[0], ids[1][:12], ids[2][:12], f"containerd://{ids[3]}", ids[4].upper()]
    arguments = [f"--container={it}" for it in words] + ["--unit", unit]

    tracer = Tracer(spawn, scratch, *marks, *arguments).wait_ready()
    for value, folder in enumerate(taken + others):
        enter = ["sh", "-c", 'echo 0 >"$0" && exec "$@"', cgroup.path / folder / "cgroup.procs"]
        machine.run([*enter, target(), "once", value])
    assert [event.value for event in tracer.finish(signal.SIGINT)] == list(range(len(taken)))
    assert "may be" in run("trace", *marks, "--container", ids[0][:12], status=1).stderr


def test_all_means_this_pid_namespace_without_the_tracers(spawn, scratch):
    """The private daemon and stackctl make system calls all the time, and so does pytest."""
    script = f'(read go; exec {target()} once) <&3 & exec "$@"'
    wrapper = ["unshare", "-mpf", "--mount-proc", "sh", "-c", "exec 3<&0; " + script, "sh"]
    arguments = ["rawtracepoint:sys_enter", "--all"]
    tracer = Tracer(spawn, scratch, *arguments, wrapper=wrapper, stdin=subprocess.PIPE)
    tracer.wait_ready().process.stdin.close()
    machine.wait_until(lambda: "stackctl_target" in {e.comm for e in tracer.events}, "an event")
    os.killpg(tracer.process.pid, signal.SIGINT)
    assert {event.pid for event in tracer.finish()} == {2}


@pytest.mark.parametrize("script, status", [("exit 42", 42), ("kill -KILL $$", 137)])
def test_exit_status_is_passed_on(marks, script, status):
    result = run("trace", *marks, "--", "sh", "-c", script, status=status)
    assert result.stderr.splitlines()[-1].startswith("stackctl: 0 events, 0 lost; 0 stacks")


def test_command_inherits_nothing_of_stackctls(marks):
    command = ["sh", "-c", "grep '^Sig[BI]' /proc/self/status; ls /proc/self/fd"]
    assert run("trace", *marks, "--", *command).stdout == machine.run(command).stdout


def test_duration_ends_the_command(marks):
    result = run("trace", *marks, "--duration", "200ms", "--", "sleep", "1000")
    assert "0 events" in result.stderr.splitlines()[-1]


def test_ctrl_c_on_a_terminal_writes_what_was_gathered(spawn, scratch, cleanup):
    """With a private daemon, which must outlive the Ctrl-C."""
    master, terminal = pty.openpty()
    cleanup.callback(os.close, master)
    cleanup.callback(os.close, terminal)
    arguments = [f"uprobe:{target()}:mark", "-f", "folded", "--", target(), "forever"]
    take_terminal = ["sh", "-c", f'exec "$@" <>{os.ttyname(terminal)}', "sh"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    process = spawn([*take_terminal, STACKCTL, "trace", *arguments], held=False, **pipes)
    assert process.stdout.readline() == "marked\n"
    os.write(master, b"\x03")
    output, messages = process.communicate(timeout=machine.TIMEOUT)
    assert output.endswith(";main;hidden;mark 1\n")
    assert messages.splitlines()[-1].startswith("stackctl: 1 event, 0 lost; 1 stack, 0 incomplete")
    assert process.returncode == 128 + signal.SIGINT


def test_a_stream_outlasts_max_stacks(marks, spawn, scratch):
    arguments = [*marks, "--max-stacks", "128", "--", target(), "distinct"]
    tracer = Tracer(spawn, scratch, *arguments, stdin=subprocess.PIPE, bufsize=0)
    machine.wait_until((scratch / "events.json").exists, "the output file")
    for count in range(32, 513, 32):
        tracer.process.stdin.write(b"x" * 32)
        machine.wait_until(lambda: len(tracer.events) == count, f"{count} events")
    tracer.process.stdin.close()
    events = tracer.finish()
    assert [functions(e).count("branch") for e in events] == [
        (path + 1).bit_length() for path in range(512)
    ]
    assert tracer.messages.endswith("512 stacks, 0 incomplete, 0 lost; 0 calls failed\n")


@pytest.mark.new_daemon
def test_a_trace_survives_a_restart_of_the_daemon(daemon, marks, spawn, scratch, cgroup):
    tracer = Tracer(spawn, scratch, *marks, "--cgroup", cgroup.path).wait_ready()
    daemon.restart(kill=True)

    def traced_again():
        spawn([target(), "once"], cgroup=cgroup).run()
        return any(event.frames for event in tracer.events)

    machine.wait_until(traced_again, "an event from the new daemon")
    kept = [event for event in tracer.finish(signal.SIGINT) if event.end != "lost"]
    assert functions(kept[-1])[:3] == ["mark", "hidden", "main"]
