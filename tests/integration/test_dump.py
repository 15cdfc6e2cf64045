"""`stackctl dump` and stackd_threads() on native programs."""

import errno
import os
import signal
from pathlib import Path

import pytest

import stackctl_support as stackctl
from dump_support import by_name, dump, start_stuck, stuck_program, thread_ids, user_functions
from harness import gdb, machine
from harness.probes import uprobe
from harness.varlink import VarlinkError

RUNTIMES = ["jit"]


def assert_equal_to_gdbs(threads, mode):
    program = stuck_program()
    expected = gdb.thread_backtraces([program, mode], uprobe(program, "ready"))
    assert {thread.name for thread in threads} == expected.keys() - {"watcher"}
    for thread in threads:
        leaf, *callers = expected[thread.name]
        # gdb has interrupted the system call, and only some calls are restarted.
        waiting = leaf._replace(address=leaf.address + machine.ARCH.RESTART_REWIND)
        ours = next(frame for frame in thread.frames if frame.kind != "kernel")
        gdb.assert_same_frames(
            thread, [waiting if ours.address == waiting.address else leaf, *callers]
        )


@pytest.mark.every_kernel
@pytest.mark.arm64
@pytest.mark.slow
def test_waiting_threads_equal_gdbs_and_are_not_disturbed(daemon, spawn):
    process = start_stuck(spawn, "hung")
    tasks = Path(f"/proc/{process.pid}/task")

    def switches():
        lines = "".join(path.read_text() for path in tasks.glob("*/status")).splitlines()
        return [line for line in lines if "ctxt_switches" in line]

    before = switches()
    threads = dump(daemon, process.pid)

    assert_equal_to_gdbs(threads, "hung")
    assert sorted(thread.tid for thread in threads) == thread_ids(process.pid)
    assert {(thread.pid, thread.state) for thread in threads} == {(process.pid, "sleeping")}
    assert switches() == before
    for thread in threads:
        kernel = [frame.function for frame in thread.frames if frame.kind == "kernel"]
        listed = (tasks / str(thread.tid) / "stack").read_text().splitlines()
        assert len(kernel) == len(listed) > 0


@pytest.mark.every_kernel
def test_a_running_thread_has_one_of_its_true_stacks(daemon, spawn):
    process = start_stuck(spawn, "busy")
    paths = [["alternate", f"{side}_outer", f"{side}_inner", "work"] for side in ("left", "right")]

    for _ in range(2 if machine.GUEST else 10):
        threads = by_name(dump(daemon, process.pid))
        assert threads["spinner"].state == "running"
        for thread in threads["spinner"], threads["napper"]:
            assert thread.end == "complete"
            own = user_functions(thread)[::-1][2:6]
            assert own and own in [path[: len(own)] for path in paths]


def test_equal_stacks_are_shown_once(daemon, spawn):
    process = start_stuck(spawn, "many", "300")
    text = stackctl.run("dump", "--socket", daemon.socket, "--pid", process.pid).stdout

    heading, *groups = text.strip().split("\n\n")
    assert heading == f'process {process.pid} "first", 302 threads'
    assert groups[0].startswith(f'thread {process.pid} "first" sleeping\n')
    [readers] = [group for group in groups if group.startswith("300 with one stack:\n")]
    assert readers.count('"reader" sleeping\n') == 300 and readers.count("wait_in_read") == 1
    assert len(groups) == 3


def test_a_stopped_process(daemon, spawn):
    process = start_stuck(spawn, "hung")
    process.send_signal(signal.SIGSTOP)
    process.wait_stopped()
    threads = dump(daemon, process.pid)

    assert_equal_to_gdbs(threads, "hung")
    assert {thread.state for thread in threads} == {"stopped"}


def test_uninterruptible_sleep_and_descendants(daemon, spawn):
    process = start_stuck(spawn, "vfork")
    threads = dump(daemon, process.pid)
    alone = dump(daemon, "--no-children", process.pid)

    vforker = by_name(alone)["vforker"]
    assert (vforker.state, vforker.end) == ("uninterruptible", "complete")
    assert "vfork" in user_functions(vforker)[0] and user_functions(vforker)[1] == "vforker"
    [child] = {thread.pid for thread in threads} - {process.pid}
    assert {thread.pid for thread in alone} == {process.pid}
    for target in f"{child},{process.pid}", f"{process.pid},{child}":
        assert [thread.tid for thread in dump(daemon, target)] == [each.tid for each in threads]


def test_the_first_thread_is_a_zombie(daemon, spawn):
    threads = by_name(dump(daemon, start_stuck(spawn, "orphans").pid, "--no-kernel"))

    assert (threads["first"].state, threads["first"].frames) == ("zombie", [])
    assert threads["deadlocked"].end == "complete"
    assert "deadlocked" in user_functions(threads["deadlocked"])


def test_a_stack_that_is_not_resident(daemon, spawn):
    assert_equal_to_gdbs(dump(daemon, start_stuck(spawn, "unmapped").pid), "unmapped")


def test_threads_that_end_meanwhile(daemon, spawn):
    process = start_stuck(spawn, "churn")

    for _ in range(10):
        threads = dump(daemon, process.pid)
        assert {"first", "deadlocked", "churn"} <= by_name(threads).keys()
        assert "lost" not in {thread.end for thread in threads}


def test_a_cgroup_and_all_of_a_pid_namespace(daemon, spawn, cgroup):
    inner = ["unshare", "--pid", "--fork", "--mount-proc"]
    process = start_stuck(spawn, "many", "1", wrapper=inner, cgroup=cgroup)
    outside = by_name(dump(daemon, "--cgroup", cgroup.path))
    pid = outside["first"].pid
    inside = by_name(dump(daemon, "--all", wrapper=["nsenter", "--pid", "--mount", f"-t{pid}"]))

    assert outside["unshare"].pid == process.pid
    assert inside.keys() - {"watcher"} == {"first", "deadlocked", "reader"}
    assert (inside["first"].pid, inside["first"].tid, inside["reader"].tid) == (1, 1, 3)
    assert user_functions(inside["reader"]) == user_functions(outside["reader"])


def test_a_client_that_has_shown_no_tracing_program_is_refused(daemon, spawn, cleanup):
    pidfd = os.pidfd_open(start_stuck(spawn, "many", "1").pid)
    cleanup.callback(os.close, pidfd)

    with daemon.connect() as connection, pytest.raises(VarlinkError) as refusal:
        connection.call("Open", abi=1)
        connection.call("GetThreads", fds=[pidfd], pidfd=0)
    assert refusal.value.parameters["errno"] == errno.EPERM


@pytest.mark.parametrize(
    "arguments, status, said",
    [
        ([], 2, "no target"),
        (["nginx"], 2, "'nginx' is no target"),
        (["-f", "svg", "1"], 2, "text or json"),
        (["2147483647"], 1, "there is no process 2147483647"),
    ],
)
def test_mistakes(arguments, status, said):
    assert said in stackctl.run("dump", *arguments, status=status).stderr


@pytest.mark.every_kernel
@pytest.mark.needs("sleepable_tail_call")
def test_a_clients_own_iterator(daemon, spawn):
    process = start_stuck(spawn, "hung")
    lines = machine.run([machine.BIN / "task_iterator", daemon.socket, process.pid]).stdout

    stacks = {line.split()[0]: line.split()[1:] for line in lines.splitlines()}
    assert stacks == {str(it.tid): user_functions(it) for it in dump(daemon, process.pid)}
