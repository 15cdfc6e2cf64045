"""The Go client on the guests' kernels. On the host `scripts/test go` runs all of its tests."""

import re

import pytest

from harness import machine

PROGRAM = machine.BIN / "go_client.test"


@pytest.mark.guest_only
@pytest.mark.parametrize("name", ["TestEndToEnd", "TestSleepable"])
def test_go_client(name):
    assert PROGRAM.exists(), f"`scripts/test vm` builds {PROGRAM}"
    assert f"--- PASS: {name} " in machine.run([PROGRAM, "-test.v", f"-test.run=^{name}$"]).stdout


@pytest.mark.arm64
@pytest.mark.arm64_only
@pytest.mark.guest_only
@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_all_of_the_go_client():
    """But for the example's test, which needs compilers."""
    assert PROGRAM.exists(), f"`scripts/test --vm arm64` builds {PROGRAM}"
    names = set(machine.run([PROGRAM, "-test.list=^Test"]).stdout.split()) - {"TestExampleProgram"}
    command = [PROGRAM, "-test.v", f"-test.run=^({'|'.join(names)})$"]
    output = machine.run(command, cwd=machine.ROOT / "client" / "go", timeout=None).stdout
    print(output)
    assert "TestEndToEnd" in names
    assert set(re.findall(r"^--- PASS: (\w+)", output, re.M)) == names
