"""CPython's versions from conda-forge. Its python is a static build, and it has a libpython too."""

import pytest
from harness import runtimes
from python_support import (
    NEWEST,
    assert_equal_to_traceback,
    check_samples,
    check_scenes,
    extension,
    from_conda,
    python_frames,
    run_script,
    shared_build,
    stripped,
    version_id,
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
    NEWEST,
]


@pytest.fixture(params=VERSIONS, ids=version_id)
def python(request):
    return from_conda(request.param)


def test_frames_equal_tracebacks(client, python):
    check_scenes(client, python)


@pytest.mark.parametrize("version", [it for it in VERSIONS if it != NEWEST], ids=version_id)
def test_shared_build(client, version):
    """conda-forge has no libpython of the newest."""
    prefix = from_conda(version).parents[1]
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
