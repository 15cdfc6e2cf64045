"""Separate debug files: where they are found, and for whom."""

import os
import shutil
import socket
from pathlib import Path

import pytest

import stackctl_support as stackctl
from binaries import AS_NOBODY, GETPGID, assert_whole, install, metric, stack_of, start
from harness import elf, machine, probes, workloads
from native_support import paused


def strip(program, link=False):
    """Moves the program's symbols and DWARF to a file in a folder of its own, and returns that."""
    debug = program.parent / f"{program.name}-unplaced" / f"{program.name}.debug"
    debug.parent.mkdir()
    machine.run(["objcopy", "--only-keep-debug", program, debug])
    machine.run(["objcopy", "--strip-all", *[f"--add-gnu-debuglink={debug}"] * link, program])
    return debug


def place(debug, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return debug.rename(path)


def by_build_id(folder, program):
    identifier = elf.build_id(program)
    return folder / ".build-id" / identifier[:2] / f"{identifier[2:]}.debug"


def assert_unnamed(stack):
    assert (stack.functions[1:4], stack.end) == ([None] * 3, "complete"), str(stack)


@pytest.fixture
def trace(make_daemon, make_client, spawn, scratch):
    """trace(*argv, flags=()) gives a stack from a new daemon whose debug folder is "debug"."""

    def run(*argv, flags=(), **options):
        run.daemon = make_daemon("--debug-dir", scratch / "debug", *flags, **options)
        client = make_client(run.daemon, lines=True)
        client.attach(GETPGID)
        return stack_of(client, start(spawn, *argv))

    return run


def test_by_build_id_with_lines(trace, scratch):
    program = install(scratch / "program")
    debug = place(strip(program), by_build_id(scratch / "debug", program))
    stack = trace(program)
    assert_whole(stack)
    frame = stack.frames[2]
    expected = machine.run(["addr2line", "-e", debug, hex(frame.address - 1)]).stdout.strip()
    assert f"{frame.file}:{frame.line}" == expected


def test_installed_later(trace, make_client, spawn, scratch):
    program = install(scratch / "program")
    debug = strip(program)
    assert_unnamed(trace(program))
    place(debug, by_build_id(scratch / "debug", program))
    client = make_client(trace.daemon)
    client.attach(GETPGID)
    assert_whole(stack_of(client, start(spawn, program)))


@pytest.mark.parametrize("folder", ["{0}", "{0}/.debug", "{0}/debug{0}"])
def test_by_debuglink(trace, scratch, folder):
    program = install(scratch / "program", "outer", "-Wl,--build-id=none")
    debug = strip(program, link=True)
    place(debug, scratch / folder.format(scratch) / debug.name)
    assert_whole(trace(program))


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_another_programs_debug_file_is_not_used(trace, scratch, build_id):
    program = install(scratch / "program", "outer", f"-Wl,--build-id={build_id}")
    other = install(scratch / "other", "wrong", f"-Wl,--build-id={build_id}")
    place(strip(other), scratch / strip(program, link=True).name)
    assert_unnamed(trace(program))


def test_a_wrong_file_or_fifo_does_not_hide_the_right_one(trace, scratch):
    program = install(scratch / "program")
    debug = strip(program, link=True)
    place(strip(install(scratch / "other", "wrong")), by_build_id(scratch / "debug", program))
    os.mkfifo(scratch / debug.name)
    place(debug, scratch / ".debug" / debug.name)
    assert_whole(trace(program))


def test_in_the_root_of_the_process(trace, scratch):
    jail = scratch / "jail"
    jail.mkdir()
    program = install(jail / "program", "outer", "-static")
    place(strip(program), jail / "real.debug")
    link = by_build_id(jail / (scratch / "debug").relative_to("/"), program)
    link.parent.mkdir(parents=True)
    link.symlink_to("/real.debug")
    assert_whole(trace("chroot", jail, "/program"))


@pytest.mark.parametrize(
    "wrapper, mode, revealed",
    [
        ([], 0o600, True),
        (AS_NOBODY, 0o644, True),
        (AS_NOBODY, 0o640, False),
        (["setpriv", "--reuid=65534", "--regid=65534", "--groups=77"], 0o640, True),
    ],
    ids=["root", "public", "private", "group"],
)
def test_only_what_the_process_could_read(trace, scratch, wrapper, mode, revealed):
    program = install(scratch / "program")
    debug = strip(program, link=True)
    os.chown(debug, 0, 77)
    debug.chmod(mode)
    (scratch / debug.name).symlink_to(debug)
    (assert_whole if revealed else assert_unnamed)(trace(*wrapper, program))


@pytest.mark.parametrize(
    "folder, folder_mode, mode, revealed",
    [
        (".", 0o700, 0o644, True),
        (".debug", 0o755, 0o644, True),
        (".", 0o700, 0o600, False),
        (".debug", 0o700, 0o644, False),
    ],
)
def test_in_a_private_folder_after_the_process_has_gone(
    daemon, client, spawn, scratch, folder, folder_mode, mode, revealed
):
    source = "int getpgid(int); int main(void) { return getpgid(0) < 0; }"
    private = scratch / "private"
    private.mkdir(0o700)
    program = Path(shutil.copy(workloads.build_text(source), private))
    debug = strip(program, link=True)
    debug = place(debug, private / folder / debug.name)
    debug.chmod(mode)
    debug.parent.chmod(folder_mode)
    process = spawn([program])
    client.follow(process.pid)
    client.attach(GETPGID)
    with paused(daemon):
        process.run()
    [stack] = client.stacks()
    assert stack.functions[1] == ("main" if revealed else None), str(stack)


def test_a_stranger_cannot_supply_names(trace, scratch):
    program = install(scratch / "program")
    debug = strip(program, link=True)
    os.chown(place(debug, scratch / debug.name), 65534, 65534)
    assert_unnamed(trace(program))


def test_the_dwz_file_names_inlined_functions(make_client, scratch):
    programs = [shutil.copy(workloads.build("inlined_calls.cc"), scratch / name) for name in "ab"]
    client = make_client(lines=True)
    probe = probes.uprobe(programs[0], "leaf")
    expected = client.trace([programs[0]], probe)[0].functions

    machine.run(["dwz", "-m", scratch / "common.debug", *programs])
    assert elf.has_section(programs[1], ".gnu_debugaltlink")
    [stack] = client.trace([programs[1]], probes.uprobe(programs[1], "leaf"))
    assert stack.functions == expected and any(frame.inlined for frame in stack.frames)


@pytest.fixture
def offline(spawn):
    """A wrapper that runs a command in a network namespace with only a loopback device."""
    script = "busybox ip link set lo up && kill -STOP $$"
    holder = start(spawn, "unshare", "--net", "sh", "-c", script)
    return ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]


def serve(spawn, offline, program):
    """Strips the program, and returns a debuginfod that has its debug file, and its URL."""
    url, served = "http://127.0.0.1:8002", strip(program).parent
    server = spawn([*offline, "debuginfod", "-F", "-d", ":memory:", served], held=False)
    fetch = [*offline, "busybox", "wget", "-Y", "off", "-O", "/dev/null"]
    fetch.append(f"{url}/buildid/{elf.build_id(program)}/debuginfo")
    machine.wait_until(lambda: machine.run(fetch, check=False).returncode == 0, "debuginfod")
    return server, url


@pytest.mark.host_only
def test_debuginfod(trace, spawn, scratch, offline):
    program = install(scratch / "program")
    server, url = serve(spawn, offline, program)
    env = {"CACHE_DIRECTORY": str(scratch / "cache"), "DEBUGINFOD_URLS": url}
    options = {"env": env, "wrapper": offline}

    assert_unnamed(trace(program, **options))
    assert not (scratch / "cache").exists()

    options["flags"] = ["--debuginfod-url", url]
    assert_whole(trace(program, **options))
    assert metric(trace.daemon, "debug_files_downloaded") == 1
    [cached] = (scratch / "cache").glob(f"**/{elf.build_id(program)}/debuginfo")
    assert cached.stat().st_uid == 65521
    assert machine.run([*AS_NOBODY, "cat", cached], check=False).returncode != 0

    server.kill()
    assert_whole(trace(program, **options))


@pytest.mark.host_only
def test_a_cache_that_belongs_to_nobody_is_usable(trace, spawn, scratch, offline):
    """It has one program's file, and an expired record that the server lacked another's."""
    kept = install(scratch / "kept", "outer", "-Wl,--build-id=0x" + "11" * 20)
    missed = install(scratch / "missed", "outer", "-Wl,--build-id=0x" + "22" * 20)
    _, url = serve(spawn, offline, missed)
    files = scratch / "cache/debuginfod/files"
    place(strip(kept), files / elf.build_id(kept) / "debuginfo").chmod(0o400)
    miss = files / elf.build_id(missed) / "debuginfo"
    miss.parent.mkdir()
    miss.touch(0o600)
    os.utime(miss, (0, 0))
    (files / "cache_clean_interval_s").write_text("86400")
    (files / "link").symlink_to(kept)
    for path in files.glob("*/debuginfo"):
        path.parent.chmod(0o700)
    machine.run(["chown", "-hR", "65534:65534", kept, *files.iterdir()])
    files.chmod(0o777)
    files.parent.chmod(0o700)
    mode = kept.stat().st_mode

    # As under the systemd unit, root may neither change an owner nor override one.
    wrapper = [*offline, "setpriv", "--bounding-set=-chown,-fowner,-dac_override"]
    options = {"env": {"CACHE_DIRECTORY": str(scratch / "cache")}, "wrapper": wrapper}
    for program in kept, missed:
        assert_whole(trace(program, flags=["--debuginfod-url", url], **options))
        assert "not using debuginfod" not in trace.daemon.log
    assert kept.stat().st_mode == mode


@pytest.mark.host_only
def test_a_silent_server_is_given_up(trace, scratch):
    program = install(scratch / "program")
    strip(program)
    with socket.create_server(("127.0.0.1", 0)) as server:
        flags = ["--debuginfod-url", f"http://127.0.0.1:{server.getsockname()[1]}"]
        flags += ["--worker-timeout", "3s"]
        assert_unnamed(trace(program, flags=flags, env={"CACHE_DIRECTORY": str(scratch / "cache")}))
    assert trace.daemon.log.count("not using debuginfod for a minute") == 1


@pytest.mark.host_only
def test_stackctl_says_what_lacks_names_and_finds_them(spawn, scratch, offline):
    program = install(scratch / "program")
    _, url = serve(spawn, offline, program)

    def trace(*options, **env):
        arguments = ["tracepoint:syscalls:sys_enter_getpgid", "-f", "folded", *options]
        env["CACHE_DIRECTORY"] = str(scratch / "cache")
        result = stackctl.run("trace", *arguments, "--", *command, wrapper=offline, env=env)
        return ";main;" in result.stdout, "have no name" in result.stderr, result.stderr

    command = ["sh", "-c", '"$0" & while kill -CONT $! 2>/dev/null; do sleep 0.05; done', program]
    *found, messages = trace()
    assert found == [False, True] and f"most of them in {program};" in messages
    assert trace(DEBUGINFOD_URLS=f" {url.removeprefix('http://')} ")[:2] == (True, False)
    place(next(scratch.glob("*/program.debug")), by_build_id(scratch / "debug", program))
    assert trace("--debug-dir", os.path.relpath(scratch / "debug"))[:2] == (True, False)
