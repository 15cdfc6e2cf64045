"""What is installed, and what the Debian package holds. test_systemd.py installs it in a guest."""

import re

import pytest

from harness import machine

pytestmark = pytest.mark.host_only


@pytest.fixture
def staged(scratch):
    """An installation to /opt/p, under a DESTDIR that would catch whatever went elsewhere."""
    machine.run(
        ["env", f"DESTDIR={scratch}", "cmake", "--install", machine.BUILD, "--prefix=/opt/p"]
    )
    return scratch / "opt/p"


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    machine.run(["cpack", "-B", folder], cwd=machine.BUILD, umask=0o077)
    return next(folder.glob("*.deb"))


def test_an_installation_stays_in_its_prefix(staged, scratch):
    outside = [path for path in scratch.rglob("*") if not path.is_relative_to(staged)]
    assert outside == [scratch / "opt"]
    assert (staged / "sbin/stackd").exists()
    unit = (staged / "lib/systemd/system/stackd.service").read_text()
    assert "\nExecStart=/opt/p/sbin/stackd\n" in unit


def test_the_unit_is_rated_well(staged):
    unit = staged / "lib/systemd/system/stackd.service"
    report = machine.run(["systemd-analyze", "security", "--offline=true", unit]).stdout
    exposure, verdict = re.search(r"Overall exposure level .*: ([\d.]+) (\w+)", report).groups()
    assert float(exposure) <= 3.5 and verdict == "OK"


def test_the_manual_pages_are_well_formed(staged):
    pages = [staged / "share/man/man8/stackd.8", staged / "share/man/man5/stackd.json.5"]
    assert machine.run(["mandoc", "-T", "lint", "-W", "warning", *pages]).stdout == ""


def test_the_package_contents(package):
    rows = [line.split() for line in machine.run(["dpkg-deb", "-c", package]).stdout.splitlines()]
    assert {row[1] for row in rows} == {"root/root"}
    assert {row[0] for row in rows} <= {"drwxr-xr-x", "-rwxr-xr-x", "-rw-r--r--", "lrwxrwxrwx"}
    assert any(row[5].endswith("/libstackd-alloc.so") for row in rows)
    assert {row[5][1:] for row in rows} >= {
        "/etc/stackd/config.json",
        "/usr/bin/stackctl",
        "/usr/include/stackd/stackd.bpf.h",
        "/usr/lib/systemd/system/stackd.service",
        "/usr/lib/systemd/system/stackd.socket",
        "/usr/lib/sysusers.d/stackd.conf",
        "/usr/libexec/stackd/stackd-worker",
        "/usr/sbin/stackd",
        "/usr/share/bash-completion/completions/stackd",
        "/usr/share/man/man5/stackd.json.5.gz",
        "/usr/share/man/man8/stackd.8.gz",
    }


def test_the_package_depends_on_what_it_links(package):
    depends = machine.run(["dpkg-deb", "-f", package, "Depends"]).stdout.strip()
    names = {item.split()[0] for item in depends.split(",")}
    assert names >= {"libbpf1", "libc6", "libdw1", "libjson-c5", "libseccomp2", "libsystemd0"}
    machine.run(["dpkg-checkbuilddeps", "-I", "-d", depends, "-c", "", "/dev/null"])
