"""A daemon that can't start says why and what to do, in one message, and harms nothing."""

import re
import shutil

from harness import machine, workloads
from harness.probes import uprobe


def refusal(daemon):
    lines = daemon.fail_to_start().splitlines()
    assert len(lines) == 1, lines
    assert not daemon.socket.exists()
    return lines[0]


def test_without_privileges(make_daemon, scratch):
    # The build folder may be closed to other users.
    for program in machine.BIN.glob("stackd*"):
        shutil.copy(program, scratch)
    nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    daemon = make_daemon(start=False, wrapper=nobody, program=scratch / "stackd")
    daemon.folder.chmod(0o777)

    message = refusal(daemon)

    assert "CAP_" in message and "root" in message


def test_without_the_kernels_btf(make_daemon):
    hide = 'mount -t tmpfs tmpfs /sys/kernel/btf && exec "$@"'
    daemon = make_daemon(start=False, wrapper=["unshare", "--mount", "sh", "-c", hide, "hide"])

    message = refusal(daemon)

    assert "/sys/kernel/btf/vmlinux" in message and "CONFIG_DEBUG_INFO_BTF" in message


def test_a_second_daemon_on_the_same_pins(daemon, client, make_daemon):
    def pins():
        return {path: path.stat().st_ino for path in daemon.pin_dir.rglob("*")}

    before = pins()
    second = make_daemon(start=False)
    second.pin_dir = daemon.pin_dir

    message = refusal(second)

    assert str(daemon.pin_dir) in message and "--pin-dir" in message
    assert re.search("another|already", message, re.I)
    assert pins() == before
    program = workloads.build("chain.c")
    [stack] = client.trace([program], uprobe(program, "leaf"))
    assert stack.end == "complete"
