"""`stackctl dump` lists Python's tasks and names its threads as Python itself does."""

import json
import subprocess

import pytest

from dump_support import HUNG, dump
from python_support import ENVIRONMENT, NEWEST, from_conda, version_id

RUNTIMES = ["python"]
SCRIPT = HUNG / "tasks.py"

# _asyncio is a shared object in the first two, and built into the third.
WITH_TASKS = ["3.14.6=*_cp314", "3.14.6=*_cp314t", NEWEST]
WITHOUT_TASKS = ["3.13.16=*_cp313", "3.13.13=*_cp313t"]


def start(spawn, version, *arguments):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    process = spawn([from_conda(version), *arguments], held=False, env=ENVIRONMENT, **pipes)
    return process, json.loads(process.stdout.readline())


def tasks_of(listed):
    return [it for it in listed if it.kind == "task"]


def assert_threads_named(listed, report):
    names = {str(it.tid): it.name for it in listed}
    assert {tid: names[tid] for tid in report["threads"]} == report["threads"]


def check_tasks(daemon, spawn, version, count):
    process, report = start(spawn, version, SCRIPT, count)
    listed = dump(daemon, "--lines", process.pid)
    print(file=process.stdin, flush=True)
    names = json.loads(process.stdout.readline())

    tasks = tasks_of(listed)
    found = {
        str(task.id): {
            "waiting": task.waiting,
            "end": task.end,
            "frames": [[it.function, it.file, it.line] for it in task.frames],
        }
        for task in tasks
    }
    assert found == report["tasks"] and len(tasks) == len(found) > count
    assert {str(task.id): task.name for task in tasks} == names
    assert {it.kind for task in tasks for it in task.frames} == {"python"}
    assert_threads_named(listed, report)


@pytest.mark.installs
def test_tasks_equal_pythons_report(daemon, spawn):
    check_tasks(daemon, spawn, NEWEST, 4)


@pytest.mark.runtimes
@pytest.mark.parametrize("version", WITH_TASKS, ids=version_id)
def test_ten_thousand_tasks(daemon, spawn, version):
    check_tasks(daemon, spawn, version, 10_000)


@pytest.mark.runtimes
@pytest.mark.parametrize("version", WITH_TASKS, ids=version_id)
def test_busy_tasks_get_no_false_stack(daemon, spawn, version):
    lines = SCRIPT.read_text().splitlines()
    process, report = start(spawn, version, SCRIPT, 4, "busy")

    for _ in range(20):
        tasks = tasks_of(dump(daemon, "--lines", process.pid))
        ids = {task.id for task in tasks}
        busy = {task.id for task in tasks if task.name in ("alternate", "churn")}
        # The id 0 says that the list is not whole. The two busy tasks may be running.
        assert 0 in ids or len(set(report["parked"]) - ids) <= 2 - len(busy)
        for task in tasks:
            if task.name == "alternate" and task.end == "complete" and len(task.frames) > 1:
                *inner, outer = task.frames
                assert [it.function for it in inner[:-1]] == ["__sleep0", "sleep"]
                assert lines[outer.line - 1].strip() == f"await {inner[-1].function}()"


@pytest.mark.runtimes
@pytest.mark.parametrize("version", WITH_TASKS, ids=version_id)
def test_a_task_of_a_subinterpreter(daemon, spawn, version):
    inner = "import asyncio; task = asyncio.new_event_loop().create_task(asyncio.sleep(1))"
    inner += "; print(id(task), flush=True)"
    outer = f"from concurrent.interpreters import create; (it := create()).exec({inner!r}); input()"
    process, address = start(spawn, version, "-c", outer)

    [task] = tasks_of(dump(daemon, process.pid))
    assert (task.id, [it.function for it in task.frames]) == (address, ["sleep"])


@pytest.mark.runtimes
@pytest.mark.parametrize("version", WITHOUT_TASKS, ids=version_id)
def test_older_versions_have_only_names(daemon, spawn, version):
    process, report = start(spawn, version, SCRIPT, 0)
    listed = dump(daemon, process.pid)

    assert not tasks_of(listed)
    assert_threads_named(listed, report)


@pytest.mark.runtimes
@pytest.mark.parametrize("version", WITH_TASKS, ids=version_id)
@pytest.mark.parametrize("first", ["pass", "import asyncio", "sys.modules['_asyncio'] = None"])
def test_a_process_without_tasks_has_only_its_thread(daemon, spawn, version, first):
    process, _ = start(spawn, version, "-c", f"import sys; {first}; print(0, flush=True); input()")

    assert [it.tid for it in dump(daemon, process.pid)] == [process.pid]
