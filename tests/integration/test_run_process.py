"""Under `stackctl run` a tool is the same process as without it, whatever becomes of our side."""

import os
import pty
import signal
import subprocess
from pathlib import Path

import pytest
from harness import elf, machine, workloads
from run_support import PIPES, Target, Tool, is_ours, paths, tool_object, tool_program
from stackctl_support import STACKCTL, run

NOTHING = "stackctl: the tool loaded no program that takes user stacks\n"


@pytest.fixture
def under(daemon):
    return ["run", "--socket", daemon.socket, "--"]


def helpers(text):
    """The guard and the server, which have stackctl's arguments."""
    found = machine.run(["pgrep", "-lf", f"stackctl run.*{text}"], check=False).stdout
    return {line.split()[1]: int(line.split()[0]) for line in found.splitlines()}


def await_our_stack(tool, target):
    def newest_is_ours():
        tool.ask("clear", "counts")
        target.call(3)
        return is_ours(*tool.counts())

    machine.wait_until(newest_is_ours, "the daemon to be back")
    assert tool.stack(*tool.counts()) == target.addresses(3)


def test_status_streams_and_limits_are_the_tools_own(under, daemon):
    script = "cat; ulimit -n; ls /proc/$$/fd; grep Sig[BI] /proc/self/status; echo e >&2; exit 7"
    command, limit = ["sh", "-c", script], ["prlimit", "--nofile=100:1000"]
    result = run(*under, *command, status=7, input="in\n", wrapper=limit)
    assert result.stdout == machine.run([*limit, *command], check=False, input="in\n").stdout
    assert result.stderr == "e\n" + NOTHING
    machine.wait_until(lambda: not helpers(daemon.socket), "the guard to end")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL, signal.SIGUSR1])
def test_signal_ends_the_tool_as_ever(under, spawn, number):
    argv = [STACKCTL, *under, paths()]
    tool = spawn(argv, held=False, stderr=subprocess.PIPE, **PIPES)
    assert tool.stdout.readline() == "ready\n"
    tool.send_signal(number)
    assert tool.stderr.read() == NOTHING and tool.wait() == -number


def test_ctrl_c_at_a_terminal_comes_once(under):
    script = """if 1:
        import signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [2])
        print("ready", flush=True)
        print("from", signal.sigwaitinfo([2]).si_pid, input(), signal.sigpending())"""
    pid, terminal = pty.fork()
    if not pid:
        os.execv(STACKCTL, [str(word) for word in (STACKCTL, *under, "python3", "-c", script)])
    with open(terminal, "r+b", buffering=0) as file:
        assert file.readline() == b"ready\r\n"
        file.write(b"\x03typed\n")
        lines = [file.readline() for _ in range(3)]
        assert os.waitpid(pid, 0)[1] == 0
    assert lines[1:] == [b"from 0 typed set()\r\n", NOTHING.encode().replace(b"\n", b"\r\n")]


@pytest.mark.parametrize(
    "arguments, status, message",
    [
        ([], 2, "no tool"),
        (["--", "no-such-tool"], 127, "command not found"),
        (["--pid", "4194303", "--", "echo"], 1, "there is no process 4194303"),
        (["--pid", "x", "--", "echo"], 2, "takes process ids"),
        (["--cgroup", "/etc", "--", "echo"], 1, "is not a cgroup v2 folder"),
        (["--socket", "/no/socket", "--", "echo"], 1, "/no/socket"),
    ],
)
def test_mistake_is_named_and_nothing_runs(arguments, status, message):
    result = run("run", *arguments, status=status)
    assert message in result.stderr and result.stderr.count("\n") == 1 and not result.stdout


def test_within_itself_the_outer_one_serves(under):
    result = run(*under, STACKCTL, *under, "echo", "ran")
    assert result.stdout == "ran\n" and "the tool runs as it is" in result.stderr


def test_programs_of_other_c_libraries_run_untouched(under):
    source = '#include <dlfcn.h>\n#include <unistd.h>\nint main() { return dlsym(0, "puts") && '
    source += "syscall(-1) == -1 ? 5 : 6; }"
    program = workloads.build_text(source, compiler="musl-gcc")
    assert run(*under, program, status=5).stderr == NOTHING


def test_sandboxed_descendant_ends_as_ever(under):
    source = """#include <seccomp.h>
        int main(void) {
            scmp_filter_ctx filter = seccomp_init(SCMP_ACT_KILL_PROCESS);
            seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(exit_group), 0);
            return seccomp_load(filter) ? 6 : 5;
        }"""
    program = workloads.build_text(source, flags=["-lseccomp"])
    assert run(*under, "sh", "-c", f"{program}; echo $?").stdout == "5\n"


def test_tool_that_goes_into_the_background_is_still_served(daemon, spawn, scratch):
    target = Target(spawn)
    detach = ["sh", "-c", 'exec 3<&0; ("$0" <&3 &); exit 0']
    tool = Tool(spawn, scratch, ["--socket", daemon.socket], wrapper=detach)
    assert tool.process.wait(machine.TIMEOUT) == 0
    tool.probe("by_id", target)
    target.call(5)
    assert tool.stack(*tool.counts()) == target.addresses(5)
    tool.process.stdin.close()
    machine.wait_until(lambda: "1 program rewritten" in "".join(tool.messages), "the last line")


def test_tool_is_served_after_its_wrapper_was_killed(daemon, spawn, scratch):
    target = Target(spawn)
    tool = Tool(spawn, scratch, ["--socket", daemon.socket], wrapper=["sh", "-c", '"$0"; true'])
    tool.probe("by_id", target)
    tool.process.kill()
    tool.process.wait()
    target.call(5)
    assert tool.stack(*tool.counts()) == target.addresses(5)


def test_program_that_the_tool_starts_is_indexed_before_it_runs(under):
    attach = f"attach {paths()} {elf.offset_of(paths(), 'mark')} -1"
    script = f"""coproc {tool_program()}
        ask() {{ echo "$@" >&${{COPROC[1]}}; head -n 1 <&${{COPROC[0]}}; }}
        ask load {tool_object()} by_id; ask {attach}; {paths()} '1 2 3000'; ask keys counts
        exec {{COPROC[1]}}>&-; wait"""
    result = run(*under, "bash", "-c", script)
    assert len(result.stdout.splitlines()[-1].split()[1:]) == 2
    assert "2 stacks, 0 cut short by the tool, 0 incomplete, 0 lost;" in result.stderr


@pytest.mark.parametrize("form", ["-p {}", "-fp{}", "--pid={}", "--pid 4194303,{}", "cgroup"])
def test_named_process_is_indexed(daemon, spawn, scratch, cgroup, form):
    target, bystander = Target(spawn), Target(spawn)
    options, wrapper = ["--socket", daemon.socket], []
    if form == "cgroup":
        Path(cgroup.path, "cgroup.procs").write_text(str(target.pid))
        options += ["--cgroup", cgroup.path]
    else:
        wrapper = ["sh", "-c", f'exec "$0" {form.format(target.pid)}']
    tool = Tool(spawn, scratch, options, wrapper=wrapper).probe("by_id", target, by_pid=False)
    assert target.pid in indexed(daemon) and bystander.pid not in indexed(daemon)
    target.call(5, rounds=1000)
    assert list(tool.counts().values()) == [1000]


def indexed(daemon):
    return {process["pid"] for process in daemon.status()["processes"]}


def test_processes_of_a_probed_file_are_indexed_now_and_later(daemon, spawn, scratch):
    present = Target(spawn)
    tool = Tool(spawn, scratch, ["--socket", daemon.socket]).probe("by_id", present, by_pid=False)
    assert present.pid in indexed(daemon)
    present.call(5, rounds=1000)
    assert list(tool.counts().values()) == [1000]
    other, later = spawn(["cat"], held=False, **PIPES), Target(spawn)
    machine.wait_until(lambda: later.pid in indexed(daemon), "the later process to be indexed")
    assert other.pid not in indexed(daemon)


def test_lazy_daemon_loads_only_the_entries_that_are_asked_for(make_daemon, spawn, scratch):
    daemon, target = make_daemon("--lazy-entry"), Target(spawn)
    assert daemon.status()["entries"] == []
    Tool(spawn, scratch, ["--socket", daemon.socket]).probe("by_id", target)
    run("profile", "--socket", daemon.socket, "--", "true")
    assert daemon.status()["entries"] == ["kprobe", "perf_event"]


def test_helper_stands_in_until_the_daemon_is_back(make_daemon, spawn, scratch):
    daemon, target = make_daemon(), Target(spawn)
    tool = Tool(spawn, scratch, ["--socket", daemon.socket]).probe("by_id", target)
    target.call(1)
    [first] = tool.counts()
    assert tool.stack(first) == target.addresses(1)
    daemon.kill()

    def helpers_keys():
        target.call(2)
        return [key for key in tool.counts() if not is_ours(key)]

    [key, *_] = machine.wait_until(helpers_keys, "the helper to stand in")
    assert tool.stack(key)[0] == target.addresses(2)[0]
    for key in tool.counts():
        tool.do("lookup", "deep", key)
    daemon.start()
    await_our_stack(tool, target)
    assert tool.stack(first) == target.addresses(1)
    assert "; 0 calls left" not in tool.finish()


def test_private_daemon_is_restarted_and_gone_before_the_tool(spawn, scratch):
    folder, target = scratch / "tmp", Target(spawn)
    folder.mkdir()
    tool = Tool(spawn, scratch, [], env={**os.environ, "TMPDIR": str(folder)})
    tool.probe("by_id", target)
    find = ["pgrep", "-f", f"^stackd --socket {folder}"]
    old = machine.run([*find, "--oldest"]).stdout
    os.kill(int(old), signal.SIGKILL)
    machine.wait_until(lambda: "killed by SIGKILL" in "".join(tool.messages), "the keeper")
    machine.wait_until(lambda: machine.run(find, check=False).stdout, "a new daemon")
    await_our_stack(tool, target)
    tool.finish()
    assert not machine.run(find, check=False).stdout and not list(folder.iterdir())


@pytest.mark.parametrize("static", [False, True], ids=["dynamic", "static"])
def test_tool_goes_on_without_the_server(daemon, spawn, scratch, static):
    target = Target(spawn)
    options = ["--socket", daemon.socket, "--pid", target.pid]
    tool = Tool(spawn, scratch, options, static=static).probe("by_id", target)
    os.kill(helpers(f"--pid {target.pid} ")["stackctl-server"], signal.SIGKILL)
    machine.wait_until(lambda: not daemon.status()["sessions"], "the session to end")
    target.call(5)
    assert tool.stack(*tool.counts())[0] == target.addresses(5)[0]
    assert "the server was killed by SIGKILL" in tool.finish()
