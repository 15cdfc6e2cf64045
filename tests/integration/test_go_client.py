"""The Go client on the guests' kernels. On the host `scripts/test go` runs all of its tests."""

import pytest

from harness import machine

PROGRAM = machine.BIN / "go_client.test"


@pytest.mark.guest_only
@pytest.mark.parametrize("name", ["TestEndToEnd", "TestSleepable"])
def test_go_client(name):
    assert PROGRAM.exists(), f"`scripts/test vm` builds {PROGRAM}"
    assert f"--- PASS: {name} " in machine.run([PROGRAM, "-test.v", f"-test.run=^{name}$"]).stdout
