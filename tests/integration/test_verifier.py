"""What the runtimes cost the kernel's verifier. Run with -s for figures."""

import contextlib
import re
import signal
from pathlib import Path

import pytest

from dump_support import dump, start_stuck
from harness import machine, workloads
from harness.probes import uprobe

RUNTIMES = ["*"]
BUDGET = 1_000_000  # BPF_COMPLEXITY_LIMIT_INSNS
UNITS = re.findall(r"^\tX\((\w+),", (machine.ROOT / "bpf/abi/runtime_list.h").read_text(), re.M)

pytestmark = pytest.mark.every_kernel


def is_task_iterator(fdinfo):
    tracing = re.search(r"^prog_type:\s*26$.*^prog_id:\s*(\d+)", fdinfo, re.M | re.S)
    show = ["bpftool", "prog", "show", "id"]
    return tracing and "native_task_" in machine.run([*show, tracing[1]]).stdout


def verified_instructions(daemon, of_iterator=False):
    """The kernel's count for the daemon's largest entry, or for its task iterator."""
    infos = ""
    for path in Path(f"/proc/{daemon.pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            info = path.read_text()
            infos += info if bool(is_task_iterator(info)) == of_iterator else ""
    return max(map(int, re.findall(r"^verified_insns:\s*(\d+)", infos, re.M)))


def units_loaded(daemon):
    """Those whose functions are in the entry, or whose maps are pinned."""
    pin = daemon.pin_dir / "native_tracer_entry"
    code = machine.run(["bpftool", "prog", "dump", "xlated", "pinned", pin]).stdout
    names = re.findall(r"^[a-z].*?(\w+)\(.*\):$", code, re.M)
    names += [path.name for path in daemon.pin_dir.iterdir()]
    return {name.partition("_")[0] for name in names} & {*UNITS, "interpreter"}


def test_runtimes_take_under_half_the_budget_and_nothing_when_off(daemon, make_daemon):
    bare = make_daemon("--exclude-runtime", "*")
    with_all, with_none = verified_instructions(daemon), verified_instructions(bare)
    print(f"verified instructions: {with_all} with every runtime, {with_none} with none")

    assert with_all <= BUDGET / 2
    assert units_loaded(daemon) == {*UNITS, "interpreter"}
    assert units_loaded(bare) == set()
    # Linux 6.1 would verify a global function and only then remove it.
    assert with_none <= BUDGET / 10


def test_the_task_iterator_leaves_room(daemon, spawn):
    """Each of its reads takes some forty instructions, in place of one call."""
    dump(daemon, start_stuck(spawn, "many", 1).pid)
    count = verified_instructions(daemon, of_iterator=True)
    print(f"verified instructions: {count} in the task iterator")
    assert count <= BUDGET * 3 / 4


def test_a_sleepable_program_is_served_with_every_runtime_on(client):
    """In the guests that is by an extension, which has limits of its own."""
    program = workloads.build("chain.c")
    [stack] = client.trace([program], uprobe(program, "leaf", "sleepable_uprobe"))
    assert (stack.functions[:4], stack.end) == (["leaf", "middle", "outer", "main"], "complete")


@pytest.mark.host_only
def test_switching_a_runtime_on_needs_a_restart(make_daemon, scratch):
    config = scratch / "config.json"
    config.write_text('{"exclude": {"runtimes": ["ruby"]}}')
    daemon = make_daemon("--config", config, runtimes=["ruby", "jit"])
    assert units_loaded(daemon) == {"jit"}

    config.write_text("{}")
    daemon.signal(signal.SIGHUP)
    daemon.wait_for_log("switching on the runtime ruby needs a restart")
    daemon.restart()
    assert units_loaded(daemon) == {"jit", "ruby", "interpreter"}
