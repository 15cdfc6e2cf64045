"""A runtime that is refused or only suspected: no stack is complete, and stackctl says why."""

import re
import shutil
from pathlib import Path

import pytest

import stackctl_support as stackctl
from harness import elf, machine, workloads
from perl_support import compiler_flags
from run_support import Tool, tool_object

RUNTIMES = ["perl", "php", "ruby", "dotnet"]

PERL = Path("/usr/bin/perl")
PROBE = "tracepoint:syscalls:sys_enter_getppid"
SCRIPT = "getppid; select undef, undef, undef, .05; my $x = 'x' x 1e8; 1 while (times)[0] < .2"
UNREAD = "whose frames stackd can't read"


def changed_copy(path, copy, old, new):
    content = path.read_bytes()
    assert old in content and len(old) == len(new)
    copy.write_bytes(content.replace(old, new))
    copy.chmod(0o755)
    return copy


def future_perl(path):
    """Debian's, which claims to be 5.99.0."""
    image = bytearray(PERL.read_bytes())
    exported = machine.run(["nm", "--dynamic", PERL]).stdout
    for symbol, value in ("PL_version", 99), ("PL_subversion", 0):
        address = int(re.search(rf"(\w+) R {symbol}$", exported, re.M)[1], 16)
        [at] = [
            address - va + at for at, va, size in elf.segments(PERL) if 0 <= address - va < size
        ]
        image[at] = value
    path.write_bytes(image)
    path.chmod(0o755)
    return path


def refusals(result):
    return [line for line in result.stderr.splitlines() if UNREAD in line]


def trace(daemon, *command, **options):
    """The ends of the command's stacks at getppid(), and stackctl's lines about runtimes."""
    arguments = ["--socket", daemon.socket, "-f", "json", "--", *command]
    result = stackctl.run("trace", PROBE, *arguments, **options)
    return {event.end for event in stackctl.parse(result.stdout)}, refusals(result)


@pytest.mark.parametrize("command", ["profile", "offcpu", "alloc"])
def test_each_recording_names_program_runtime_and_version(daemon, scratch, command):
    perl = future_perl(scratch / "other")
    rows, result = stackctl.totals(daemon, command, scratch, "--", perl, "-e", SCRIPT)
    ends = {row.end for row in rows if "perl_run" in stackctl.functions(row)}
    assert ends == {"runtime_unsupported"}
    assert result.stderr.splitlines()[-2] == f"stackctl: {perl} runs Perl 5.99.0, {UNREAD}"


def test_private_daemon_names_each_program_once_and_as_text(scratch):
    first, second = future_perl(scratch / "a\x1b[2J\nb"), future_perl(scratch / "second")
    script = 'for it in "$@"; do "$it" -e getppid; done'
    result = stackctl.run("trace", PROBE, "--", "sh", "-c", script, "-", first, second, first, PERL)
    assert sorted(refusals(result)) == [
        f"stackctl: {scratch}/{name} runs Perl 5.99.0, {UNREAD}"
        for name in ("a\\x1b[2J\\x0ab", "second")
    ]


def test_run_names_it(daemon, spawn, scratch):
    perl = future_perl(scratch / "other")
    process = spawn([perl, "-e", "kill STOP, $$; getppid"], held=False)
    process.wait_stopped()
    tool = Tool(spawn, scratch, ["--socket", daemon.socket])
    tool.do("load", tool_object(), "by_id")
    tool.do("attach", perl, elf.offset_of(perl, "Perl_pp_getppid"), process.pid)
    process.run()
    tool.finish()
    assert tool.messages[:-1] == [f"stackctl: {perl} runs Perl 5.99.0, {UNREAD}"]


def test_supported_and_excluded_runtimes_are_not_named(daemon, make_daemon, scratch):
    assert trace(daemon, PERL, "-e", "getppid") == ({"complete"}, [])
    other = future_perl(scratch / "other")
    assert trace(make_daemon(runtimes=["jit"]), other, "-e", "getppid") == ({"complete"}, [])


@pytest.mark.parametrize("sections", [True, False], ids=["sections", "no_sections"])
def test_stripped_static_perl_is_suspected(daemon, scratch, sections):
    flags = [*compiler_flags(PERL), "-s", "-l:libperl.a", "-lm", "-lcrypt"]
    program = Path(shutil.copy(workloads.build("perl_main.c", flags=flags), scratch))
    if not sections:
        content = bytearray(program.read_bytes())
        content[0x28:0x30], content[0x3C:0x40] = bytes(8), bytes(4)  # e_shoff, e_shnum, e_shstrndx
        program.write_bytes(content)
    assert trace(daemon, program, "-e", "getppid") == (
        {"runtime_unsupported"},
        [f"stackctl: {program} seems to run Perl (version unknown), {UNREAD}"],
    )


def test_second_runtime_in_a_file_is_refused(daemon):
    flags = [*compiler_flags(PERL), "-Wl,-E,--defsym=mono_jit_init=main", "-l:libperl.a"]
    program = workloads.build("perl_main.c", flags=[*flags, "-lm", "-lcrypt"])
    arguments = ["--socket", daemon.socket, "-f", "json", "--", program, "-e", "sub f {getppid} f"]
    result = stackctl.run("trace", PROBE, *arguments)
    [event] = stackctl.parse(result.stdout)
    assert event.end == "runtime_unsupported" and "main::f" in stackctl.functions(event)
    assert f"stackctl: {program} runs Mono (version unknown), {UNREAD}\n" in result.stderr


@pytest.mark.parametrize(
    "symbol, words",
    [(b"zend_vm_kind", "seems to run PHP"), (b"executor_globals", "runs thread-safe PHP")],
)
def test_php_that_lacks_a_symbol(daemon, scratch, symbol, words):
    php = Path("/usr/bin/php").resolve()
    version = machine.run([php, "-r", "echo PHP_VERSION;"]).stdout
    other = changed_copy(php, scratch / "other", b"%s\0" % symbol, b"%sX\0" % symbol[:-1])
    arguments = ["--socket", daemon.socket, "-f", "json", "--", other, "-n", "-r", "umask();"]
    result = stackctl.run("trace", "tracepoint:syscalls:sys_enter_umask", *arguments)
    assert {event.end for event in stackctl.parse(result.stdout)} == {"runtime_unsupported"}
    assert refusals(result) == [f"stackctl: {other} {words} {version}, {UNREAD}"]


def test_ruby_that_lacks_a_symbol_is_named_by_its_program(daemon, scratch):
    ruby = Path("/usr/bin/ruby").resolve()
    library = Path(re.search(r"=> (\S*libruby\S*)", machine.run(["ldd", ruby]).stdout)[1])
    # The library imports the symbol from itself, so the new name has the same GNU hash.
    changed_copy(library, scratch / library.name, b"\0rb_sourceline\0", b"\0rb_sourcelioD\0")
    command = ["env", f"LD_LIBRARY_PATH={scratch}", ruby, "--disable-gems", "-e", "Process.ppid"]
    assert trace(daemon, *command) == (
        {"runtime_unsupported"},
        [f"stackctl: {ruby} seems to run Ruby (version unknown), {UNREAD}"],
    )


@pytest.mark.parametrize(
    "export, words",
    [("coreclr_execute_assembly", ".NET 3.1.4"), ("mono_jit_init", "Mono (version unknown)")],
)
def test_other_runtimes_of_dotnet(daemon, export, words):
    program = workloads.build_text(
        f'#include <unistd.h>\nchar version[] = "@(#)Version 3.1.420.1";\n'
        f"void {export}(void) {{}}\nint main(void) {{ return getppid() < 0; }}"
    )
    assert trace(daemon, program) == (
        {"runtime_unsupported"},
        [f"stackctl: {program.resolve()} runs {words}, {UNREAD}"],
    )
