"""Settings as the operator meets them: errors, reloading, rules, and their documentation."""

import copy
import json
import re
import shutil
import signal
import subprocess

import pytest

from harness import machine, workloads
from harness.probes import syscall, uprobe

STACKD = machine.BIN / "stackd"


@pytest.fixture
def config(scratch):
    path = scratch / "config.json"
    path.write_text("{}")
    return path


def reload(daemon, config, text, outcome="reloaded the configuration"):
    before = daemon.log.count(outcome)
    config.write_text(text)
    daemon.signal(signal.SIGHUP)
    machine.wait_until(lambda: daemon.log.count(outcome) > before, repr(outcome))


def stack_cap(daemon):
    return daemon.call("Open", abi=1)["max_stacks"]


def test_a_bad_file_stops_the_start_with_one_line(make_daemon, config):
    config.write_bytes(b'\xef\xbb\xbf// limits\r\n{\r\n\t"exclude": {"cgroup": []}\r\n}\r\n')
    daemon = make_daemon("--config", config, start=False)
    assert daemon.fail_to_start() == (
        f"stackd: error: {config}:3:14: exclude.cgroup: unknown key; "
        'did you mean "exclude.cgroups"?\n'
    )
    assert not daemon.socket.exists() and not daemon.pin_dir.exists()


@pytest.mark.parametrize(
    "flags, cause",
    [
        (["--memory-budget", "lots"], "--memory-budget: expected a size"),
        (["--pindir", "x"], "did you mean --pin-dir?"),
        (["--config", "/no/such.json"], "cannot read /no/such.json"),
    ],
)
def test_bad_flags(flags, cause):
    result = machine.run([STACKD, "--check-config", *flags], check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr and result.stderr.count("\n") == 1


def test_flags_override_the_file_and_add_to_its_lists(config):
    config.write_text('{"memory_budget": "1G", "group": 7, "exclude": {"executables": ["a"]}}')
    flags = ["--memory-budget=2048M", "--exclude-executable=b", "--config", config]
    settings = json.loads(machine.run([STACKD, "--check-config", *flags]).stdout)
    assert (settings["memory_budget"], settings["group"]) == ("2G", 7)
    assert settings["exclude"]["executables"] == ["a", "b"]


def test_reloading(make_daemon, config):
    daemon = make_daemon("--config", config)
    with daemon.connect() as session:
        session.call("Open", abi=1)
        reload(daemon, config, '{"max_stacks_per_session": 50}')
        assert stack_cap(daemon) == 50

        reload(daemon, config, '{"max_stacks_per_session": 60,\n"group": []}', "reload failed")
        assert f"the old configuration stays: {config}:2:10: group:" in daemon.log
        assert stack_cap(daemon) == 50

        reload(daemon, config, '{"max_stacks_per_session": 70, "bpf_debug": true, "socket": "/x"}')
        assert "bpf_debug to true needs a restart" in daemon.log
        assert "change of socket" not in daemon.log  # the flag still overrides the file
        assert stack_cap(daemon) == 70
        assert session.call("GetCounters")


def end_of(client, program, **options):
    [stack] = client.trace([program], uprobe(program, "leaf"), **options)
    assert (stack.end == "complete") == ("middle" in stack.functions), stack
    return stack.end


@pytest.mark.parametrize("watch", [False, True])
@pytest.mark.parametrize(
    "flag, named, other",
    [
        ("--exclude-executable", "excluded", "complete"),
        ("--include-executable", "complete", "excluded"),
    ],
)
def test_rules_by_executable(make_daemon, make_client, scratch, flag, named, other, watch):
    client = make_client(make_daemon(flag, "cha?n"))
    program = workloads.build("chain.c")
    assert end_of(client, program, watch=watch) == named
    assert end_of(client, shutil.copy(program, scratch / "other"), watch=watch) == other


@pytest.mark.parametrize(
    "flag, inside, outside",
    [("--exclude-cgroup", "excluded", "complete"), ("--include-cgroup", "complete", "excluded")],
)
def test_rules_by_cgroup_cover_the_subtree(make_daemon, make_client, cgroup, flag, inside, outside):
    client = make_client(make_daemon(flag, cgroup.name))
    program = workloads.build("chain.c")
    below = copy.copy(cgroup)
    below.path = cgroup.path / "below"
    below.path.mkdir()
    assert end_of(client, program, cgroup=below, watch=True) == inside
    assert end_of(client, program, watch=True) == outside


def test_a_reload_applies_rules_to_a_running_process(make_daemon, make_client, config, spawn):
    daemon = make_daemon("--config", config)
    client = make_client(daemon)
    shell = spawn(["/bin/sh", "-c", "while read -r line; do :; done"], stdin=subprocess.PIPE)
    client.follow(shell.pid)
    client.watch(shell.pid)
    shell.release()
    client.attach(syscall("read"))

    def next_end():
        count = len(client.calls())
        shell.stdin.write(b"\n")
        shell.stdin.flush()
        client.wait_for_calls(count + 1)
        return client.stacks()[-1].end

    assert next_end() == "complete"
    reload(daemon, config, '{"exclude": {"executables": ["*sh"]}}')
    machine.wait_until(lambda: next_end() == "excluded", "the rule to apply")
    reload(daemon, config, "{}")
    machine.wait_until(lambda: next_end() == "complete", "the rule to be lifted")


@pytest.mark.host_only
def test_every_flag_and_key_is_documented():
    flags = set(re.findall(r"--[a-z-]+", machine.run([STACKD, "--help"]).stdout))
    settings = json.loads(machine.run([STACKD, "--check-config", "--config=/dev/null"]).stdout)
    manuals = "".join(path.read_text() for path in (machine.ROOT / "packaging/man").glob("stackd*"))
    for text in manuals.replace("\\-", "-"), (machine.ROOT / "docs/configuration.md").read_text():
        assert set(re.findall(r"--[a-z][a-z-]+", text)) == flags
        assert [key for key in [*settings, *settings["exclude"]] if key not in text] == []


@pytest.mark.host_only
@pytest.mark.parametrize(
    "words, expected",
    [
        (["--me"], ["--memory-budget"]),
        (["--log-level", "d"], ["debug"]),
        (["--exclude-runtime", "=", "j"], ["java", "js", "jit"]),
    ],
)
def test_completion(words, expected):
    script = """
        . "$1"; shift; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _stackd "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}"
    """
    completion = machine.ROOT / "packaging/stackd.bash"
    result = machine.run(["bash", "-c", script, "bash", completion, STACKD, *words])
    assert result.stdout.split() == expected


@pytest.mark.arm64
@pytest.mark.arm64_only
@pytest.mark.slow
def test_a_runtime_that_the_architecture_lacks_stays_off(make_daemon):
    daemon = make_daemon(runtimes=["dotnet", "jit"])

    [warning] = [line for line in daemon.log.splitlines() if "stays off" in line]
    assert "the runtime dotnet is not supported on this architecture" in warning
    assert daemon.status()["pid"] == daemon.pid
