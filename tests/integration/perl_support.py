"""Checks that any Perl must pass. Expected frames are what its own `caller` says."""

import functools
import re
from pathlib import Path

from harness import interpreters, machine, workloads
from harness.probes import uprobe

SCRIPTS = workloads.SOURCES / "perl"
SCENES = ["calls", "branches", "evals", "sorts", "blocks", "magic", "callbacks", "passes"]
SCENES += ["recursion", "names", "classes", "reuse", "forks", "in_threads", "phases"]
LOOPS = ("Perl_runops_standard", "Perl_runops_debug")


@functools.cache
def compiler_flags(perl):
    source = 'print $Config{ccflags}, map { " -I$_/CORE" } grep { -f "$_/CORE/perl.h" } @INC'
    flags = machine.run([perl, "-MConfig", "-e", source]).stdout.split()
    return [flag for flag in flags if re.match("-[DI]|-fwrapv|-fno-strict", flag)]


def extension(perl):
    flags = ["-shared", "-fPIC", *compiler_flags(perl)]
    return workloads.build("perl_probe.c", flags=flags, name="Probe.so")


def perl_frames(stack):
    return interpreters.frames_of(stack, "perl")


def run_script(client, perl, script, *arguments, program=None, watch=True):
    """Gives each probe's Stack with Probe.pm's report, or None. `program` stands in for `perl`."""
    argv = [program or perl, f"-I{SCRIPTS}", SCRIPTS / script, extension(perl), *arguments]
    probe = uprobe(extension(perl), "perl_probe")
    return interpreters.run_reporting(client, argv, probe, watch=watch)


def assert_groups_precede_loops(stack):
    for frame, caller in zip(stack.frames, stack.frames[1:]):
        if frame.kind == "perl" != caller.kind:
            assert caller.function in (*LOOPS, "perl_run", "Perl_leave_scope"), stack


def assert_equal_to_caller(results):
    for stack, report in results:
        assert perl_frames(stack) == report["frames"], stack
        assert [it for it in stack.functions if it in report["order"]] == report["order"], stack
        assert (stack.functions[0], stack.end) == ("perl_probe", "complete"), stack
        assert_groups_precede_loops(stack)


def check_scenes(client, perl, scenes=SCENES, program=None):
    assert_equal_to_caller(run_script(client, perl, "scenes.pl", *scenes, program=program))


def check_scribbling(client, perl):
    first, *scribbled, last = run_script(client, perl, "hostile.pl")
    assert_equal_to_caller([first, last])
    assert "runtime_unreadable" in {stack.end for stack, _ in scribbled}
    assert all(stack.functions[0] == "perl_probe" for stack, _ in scribbled)


@functools.cache
def lines_of_subs():
    """By busy.pl's text."""
    text = (SCRIPTS / "busy.pl").read_text()
    return {
        f"main::{it[1]}": range(text.count("\n", 0, it.start()), text.count("\n", 0, it.end()) + 2)
        for it in re.finditer(r"^sub (\w+).*?^}", text, re.M | re.S)
    }


def is_consistent(stack):
    """A sample in the middle of a call could pair a name with another's line, or another's loop."""
    for frame, caller in zip(stack.frames, stack.frames[1:]):
        lines = lines_of_subs().get(frame.function)
        if lines and (Path(frame.file or "").name != "busy.pl" or frame.line not in lines):
            return False
        is_callback = frame.function == "main::by_name" or (
            frame.function == "main::__ANON__" and Path(frame.file or "").name == "busy.pl"
        )
        if is_callback and caller.function not in LOOPS:
            return False
    return "(main)" in stack.functions


def is_in_order(stack):
    """In nested.pl native code calls each sub, so each is the last before a loop of its own."""
    pairs = zip(stack.frames, stack.frames[1:])
    return all(caller.function in LOOPS for frame, caller in pairs if frame.kind == "perl")


def check_nested_samples(client, perl, count):
    stacks = interpreters.sample(client, [perl, SCRIPTS / "nested.pl"], count)
    complete = interpreters.assert_complete_and_named(stacks, "perl")
    odd = [stack for stack in complete if not is_in_order(stack)]
    print(f"{len(odd)} samples out of order")
    assert len(odd) <= 0.01 * len(stacks), odd[0]


def check_samples(client, perl, count):
    stacks = interpreters.sample(client, [perl, SCRIPTS / "busy.pl"], count)
    complete = interpreters.assert_complete_and_named(stacks, "perl")
    odd = [stack for stack in complete if not is_consistent(stack)]
    print(f"{len(odd)} samples inconsistent")
    assert len(odd) <= 0.005 * len(stacks), odd[0]
