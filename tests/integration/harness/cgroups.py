"""A cgroup v2 directory for one test. `spawn(argv, cgroup=cgroup)` starts a process in it."""

import tempfile
from pathlib import Path

from . import machine


def _own_directory():
    root = next(point for point, kind in machine.mounts() if kind == "cgroup2")
    own = Path("/proc/self/cgroup").read_text().split("0::/")[-1].splitlines()[0]
    return root, root / own


class Cgroup:
    """`path` is the directory, `name` its path in the hierarchy, `id` the id that BPF sees."""

    def __init__(self):
        root, parent = _own_directory()
        self.path = Path(tempfile.mkdtemp(prefix="stackd-test-", dir=parent))
        self.name = f"/{self.path.relative_to(root)}"
        self.id = self.path.stat().st_ino

    def add(self, pid):
        (self.path / "cgroup.procs").write_text(str(pid))

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        (self.path / "cgroup.kill").write_text("1")
        events = self.path / "cgroup.events"
        machine.wait_until(lambda: "populated 0" in events.read_text(), "the cgroup to empty")
        for procs in sorted(self.path.rglob("cgroup.procs"), key=lambda p: -len(p.parts)):
            procs.parent.rmdir()
