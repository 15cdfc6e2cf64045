"""Each mistake gets one line that names the cause and the way out, and does no harm."""

import os
import threading

import pytest
from harness import features
from stackctl_support import instructions, run, target

MARK = "uprobe:TARGET:mark"
WRITE = "tracepoint:syscalls:sys_enter_write"

MISTAKES = [
    ("", 2, "no command"),
    ("tarce", 2, "unknown command 'tarce'"),
    ("status --format xml", 2, "text, json or prometheus"),
    ("status --socket /nowhere", 1, "/nowhere"),
    ("doctor now", 2, "unexpected argument 'now'"),
    ("trace -- true", 2, "no probe"),
    (f"trace {MARK}", 2, "no target"),
    (f"trace {MARK} --pid 1 -- true", 2, "more than one target"),
    (f"trace {MARK} true", 2, "goes after '--'"),
    (f"trace {MARK} --colour -- true", 2, "unknown option '--colour'"),
    (f"trace {MARK} --pid", 2, "--pid needs a value"),
    (f"trace {MARK} --pid 1,x", 2, "not '1,x'"),
    (f"trace {MARK} --pid 1,2000000000", 1, "no process 2000000000"),
    (f"trace {MARK} --all --no-children", 2, "only with --pid"),
    (f"trace {MARK} --container web", 1, "no container's id"),
    (f"trace {MARK} --container 0123456789abcdef0123", 1, "it must be running"),
    (f"trace {MARK} --unit no-such-unit", 1, "the unit 'no-such-unit'"),
    ("profile --event nothing -- true", 2, "page-faults, minor-faults"),
    ("profile --period 5 -- true", 2, "--period needs --event"),
    ("profile -o a -o a -- true", 2, "each file once"),
    ("profile --debug-dir /nowhere -- true", 2, "a folder that exists"),
    ("profile --debug-dir / --socket /none -- true", 1, "is for a private daemon"),
    (f"trace {MARK} --pid 12x", 2, "not '12x'"),
    (f"trace {MARK} --format xml -- true", 2, "text, json, folded"),
    (f"trace {MARK} --pid 2000000000", 1, "no process 2000000000"),
    (f"trace {MARK} --cgroup /etc", 1, "not a cgroup v2 folder"),
    (f"trace {MARK} -- no-such-command", 127, "command not found"),
    (f"trace {MARK} -- /etc/passwd", 126, "Permission denied"),
    (f"trace {MARK} --socket /nowhere -- true", 1, "/nowhere"),
    (f"trace {MARK} --value retval -- true", 1, "needs a uretprobe"),
    (f"trace {MARK} --value arg6 -- true", 1, "on the stack"),
    (f"trace {MARK}+9999 -- true", 1, "give an offset below"),
    ("trace probe:x -- true", 2, "start with uprobe:"),
    ("trace uprobe:malloc -- true", 2, "write uprobe:PATH:FUNCTION"),
    ("trace uprobe:no-such-library:f -- true", 1, "give its path"),
    ("trace uprobe:/no/such\x1b:f -- true", 1, r"/no/such\x1b: No such file"),
    ("trace uprobe:/etc/passwd:f -- true", 1, "not an ELF"),
    ("trace uprobe:TARGET:fork -- true", 1, "probe its library"),
    ("trace uprobe:TARGET:0x7000000 -- true", 1, "no code at 0x7000000"),
    ("trace usdt:TARGET:shop:theft -- true", 1, "no USDT probe shop:theft"),
    ("trace usdt:TARGET:shop:sale --value arg2 -- true", 1, "no arg2"),
    ("trace tracepoint:sched:nothing -- true", 1, "no tracepoint sched:nothing"),
    ("trace tracepoint:sched:sched_switch --value arg0 -- true", 1, "'syscalls'"),
    (f"trace {WRITE} --value arg3 -- true", 1, "no arg3"),
    (f"trace {WRITE} --value retval -- true", 1, "sys_exit_NAME"),
    ("trace rawtracepoint:nothing -- true", 1, "no raw tracepoint 'nothing'"),
    ("profile", 2, "no target"),
    ("profile true", 2, "goes after '--'"),
    ("profile --frequency 0 -- true", 2, "a whole number from 1"),
    ("profile --frequency 2000000 -- true", 2, "at most 100000"),
    ("profile -- no-such-command", 127, "command not found"),
    ("offcpu --probability 1.5 -- true", 2, "from 0.000001 to 1"),
    ("offcpu --probability nan -- true", 2, "from 0.000001 to 1"),
    ("offcpu --min-duration soon -- true", 2, "not 'soon'"),
    ("alloc --interval 0 -- true", 2, "a size from 1 byte"),
    ("alloc --interval -1 -- true", 2, "a size from 1 byte"),
    ("alloc --interval 1k --pid 1", 2, "--interval needs a command"),
    ("alloc --pid 2000000000", 1, "no process 2000000000"),
]


def refusal(*arguments, status=1, **options):
    result = run(*arguments, status=status, **options)
    [line] = result.stderr.splitlines()
    assert line.startswith("stackctl: ") and result.stdout == ""
    return line


@pytest.mark.parametrize("words, status, expected", MISTAKES, ids=[ascii(m[0]) for m in MISTAKES])
def test_mistake(words, status, expected):
    arguments = words.replace("TARGET", str(target())).split()
    assert expected in refusal(*arguments, status=status)


@pytest.mark.parametrize("flags", [[], ["-fno-asynchronous-unwind-tables"]], ids=["cfi", "no_cfi"])
@pytest.mark.arm64
@pytest.mark.slow
def test_probe_inside_an_instruction(flags):
    program = target(flags=flags)
    starts = instructions(program, "hidden")
    before, after = [pair for pair in zip(starts, starts[1:]) if pair[1] - pair[0] > 1][-1]
    for place in (hex(before + 1), f"hidden+{before + 1 - starts[0]}"):
        line = refusal("trace", f"uprobe:{program}:{place}", "--", "true")
        assert line.endswith(f"inside an instruction; probe {before:#x} or {after:#x}")


@pytest.mark.arm64
@pytest.mark.slow
def test_return_probe_inside_a_function():
    address = instructions(target(), "main")[1]
    assert "needs its start" in refusal("trace", f"uretprobe:{target()}:{address}", "--", "true")


def test_kprobe_that_cannot_be():
    expected = "no function 'no_such'" if features.present("kprobe") else "has no kprobes"
    assert expected in refusal("trace", "kprobe:no_such", "--", "true")


def test_no_privileges():
    wrapper = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
    assert "run as root" in refusal("trace", WRITE, "--", "true", wrapper=wrapper)


def test_thread_in_place_of_a_process(cleanup):
    done = threading.Event()
    thread = threading.Thread(target=done.wait)
    thread.start()
    cleanup.callback(done.set)
    assert "is a thread" in refusal("trace", WRITE, "--pid", thread.native_id)


def test_fifo_in_place_of_a_file_does_not_block(scratch):
    os.mkfifo(scratch / "fifo")
    assert "not an ELF" in refusal("trace", f"uprobe:{scratch}/fifo:f", "--", "true")


def test_a_mistake_neither_runs_the_command_nor_empties_the_output(scratch):
    output = scratch / "earlier.json"
    output.write_text("kept")
    command = ["--", "touch", scratch / "ran"]
    refusal("trace", WRITE, "--socket", scratch / "none", "-o", output, *command)
    assert output.read_text() == "kept" and not (scratch / "ran").exists()


def test_unwritable_output(daemon):
    arguments = ["--socket", daemon.socket, "-o", "/no/such/file", "--", "true"]
    assert "can't write to /no/such/file" in refusal("trace", WRITE, *arguments)


def test_verbose_adds_libbpfs_messages():
    result = run("trace", "rawtracepoint:nothing", "--verbose", "--", "true", status=1)
    assert "libbpf: " in result.stderr
