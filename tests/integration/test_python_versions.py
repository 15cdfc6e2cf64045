"""CPython's versions from conda-forge. Its python is a static build, and it has a libpython too."""

import pytest
from harness import machine, runtimes
from python_support import (
    assert_equal_to_traceback,
    check_samples,
    check_scenes,
    extension,
    python_frames,
    run_script,
    shared_build,
)

RUNTIMES = ["python", "jit"]

pytestmark = pytest.mark.runtimes

VERSIONS = [
    "3.8.20",
    "3.9.23",
    "3.10.22",
    "3.11.17",
    "3.12.15",
    "3.13.0=*_cp313",
    "3.13.16=*_cp313",
    "3.13.13=*_cp313t",
    "3.14.6=*_cp314",
    "3.14.6=*_cp314t",
]


@pytest.fixture(params=VERSIONS, ids=lambda version: version.replace("=*_", "-"))
def python(request):
    return (runtimes.install(f"python={request.param}") / "bin" / "python3").resolve()


def stripped(python, folder):
    """A copy that finds its libraries and modules where the original does."""
    (folder / "bin").mkdir()
    (folder / "lib").symlink_to(python.parents[1] / "lib")
    machine.run(["strip", "-o", folder / "bin" / "unnamed", python])
    return folder / "bin" / "unnamed"


def test_frames_equal_tracebacks(client, python):
    check_scenes(client, python)


def test_shared_build(client, python):
    prefix = python.parents[1]
    [library] = (prefix / "lib").glob("libpython3.*.so.1.0")
    check_scenes(client, shared_build(library), ["calls", "passes"], {"PYTHONHOME": str(prefix)})


def test_threads_are_found_without_the_key(client, python):
    check_scenes(client, python, ["threads"], env={"LD_PRELOAD": str(extension("-DTAKE_KEYS"))})


def test_samples_of_a_stripped_copy_are_complete(client, python, scratch):
    check_samples(client, stripped(python, scratch), 3000)


def test_scribbling_hurts_only_its_own_stacks(client, python):
    first, *_, last = run_script(client, python, "hostile.py", "scribble")
    assert_equal_to_traceback([first, last])


def test_older_version_is_unsupported(client):
    python = runtimes.install("python=3.7.12") / "bin" / "python3"
    for stack, _ in run_script(client, python, "scenes.py", "generators"):
        assert (stack.end, python_frames(stack)) == ("runtime_unsupported", [])
