"""Threads apart, samples in order, and several outputs of one recording."""

import collections
import contextlib
import itertools
import json
import re
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from harness import machine, npm, workloads
from harness.browser import Browser
from stackctl_support import functions, module_daemon, parse, run, target

PHASES = ["before", "rest", "spike", "after", "beside"]
ENDINGS = ["speedscope.json", "json", "folded", "pb.gz", "svg"]


@pytest.fixture(scope="module")
def daemon(request):
    yield from module_daemon(request)


@pytest.fixture(scope="module")
def recording(daemon):
    with tempfile.TemporaryDirectory(prefix="stackd-") as folder:
        files = {ending: Path(folder) / f"cpu.{ending}" for ending in ENDINGS}
        outputs = [f"--output={path}" for path in files.values()]
        command = ["--", "sh", "-c", 'exec "$0" 100 >&2', workloads.build("phases.c")]
        options = ["--socket", daemon.socket, "-F", 999, "--threads", "-o", "-"]
        result = run("profile", *options, *outputs, *command)
        tids = {name: int(tid) for tid, name in re.findall(r"^(\d+) (\w+) ", result.stderr, re.M)}
        yield SimpleNamespace(files=files, summary=result.stdout, tids=tids)


def time_lines(path):
    """By tid, the names in each sample and its weight."""
    document = json.loads(path.read_text())
    names = [frame["name"] for frame in document["shared"]["frames"]]
    lines = {}
    for profile in document["profiles"]:
        assert sum(profile["weights"]) == profile["endValue"]
        stacks = [[names[frame] for frame in stack] for stack in profile["samples"]]
        tid = int(re.search(r"tid (\d+)", profile["name"])[1])
        lines[tid] = list(zip(stacks, profile["weights"], strict=True))
    return lines


def test_each_thread_has_its_samples_in_order(recording):
    lines = time_lines(recording.files["speedscope.json"])
    first, second = (lines[recording.tids[name]] for name in ("spike", "beside"))

    def order(samples):
        phases = [name for stack, _ in samples for name in stack if name in set(PHASES) - {"rest"}]
        return [name for name, _ in itertools.groupby(phases)]

    assert (order(first), order(second)) == (["before", "spike", "after"], ["beside"])
    spike = next(at for at, (stack, _) in enumerate(first) if "spike" in stack)
    assert sum(weight for _, weight in first[:spike]) > 199e6


def test_every_output_has_the_same_samples_by_thread(recording):
    files, period = recording.files, 10**9 // 999
    expected = collections.Counter()
    for row in parse(files["json"].read_text()):
        expected[row.tid] += row.values.samples
        assert "spike" not in functions(row) or row.tid == recording.tids["spike"]

    folded = collections.Counter()
    for tid, count in re.findall(r"^\w+ \((\d+)\);.* (\d+)$", files["folded"].read_text(), re.M):
        folded[int(tid)] += int(count)
    in_order = {
        tid: sum(weight for stack, weight in samples if stack) // period
        for tid, samples in time_lines(files["speedscope.json"]).items()
    }
    for counts in expected, in_order:
        counts.pop(0, None)  # a thread has no id in its last moments
    assert folded == in_order == expected

    tid = recording.tids["beside"]
    pprof = [workloads.tool("go"), "tool", "pprof", "-top", "-cum", f"-tagfocus=tid={tid}"]
    top = machine.run([*pprof, files["pb.gz"]]).stdout
    assert f"accounting for {expected[tid]}," in top and "beside" in top and "spike" not in top
    assert f"phases ({tid})" in files["svg"].read_text()
    assert "\nThreads" in recording.summary and f"(tid {tid})" in recording.summary


@pytest.mark.installs
def test_speedscope_shows_it(recording, scratch):
    page = npm.install("speedscope@1.25.0") / "dist" / "release" / "index.html"
    with contextlib.closing(Browser(scratch)) as browser:
        browser.open(page)
        machine.wait_until(lambda: browser.evaluate("!!document.querySelector('#file')"), "it")
        browser.choose_file("#file", recording.files["speedscope.json"])
        title = f"tid {recording.tids['spike']})"
        machine.wait_until(lambda: title in browser.text("body"), "the first thread")
        browser.call("Input.dispatchKeyEvent", type="char", key="3", text="3")  # the table
        machine.wait_until(lambda: "spike" in browser.text("body"), "the table")
        assert "beside" not in browser.text("body")


def test_events_go_to_a_stream_and_to_totals(daemon, scratch):
    files = [scratch / name for name in ("a.json", "b.folded", "c.speedscope.json")]
    probe = [f"uprobe:{target()}:mark", "--value", "arg0", "--socket", daemon.socket]
    run("trace", *probe, *(f"--output={it}" for it in files), "--", target(), "values")

    assert [event.value for event in parse(files[0].read_text())] == [10, 20, 30]
    assert files[1].read_text().endswith(";mark 60\n")
    [samples] = time_lines(files[2]).values()
    assert [(stack[-1], weight) for stack, weight in samples] == [
        ("mark", it) for it in (10, 20, 30)
    ]


def test_an_output_that_fails_does_not_cost_the_others(daemon, scratch):
    outputs = ["-f", "json", "-o", "/dev/full", "-o", scratch / "out.folded"]
    probe = [f"uprobe:{target()}:mark", "--socket", daemon.socket]
    result = run("trace", *probe, *outputs, "--", target(), "values", status=1)

    assert "No space left" in result.stderr
    assert (scratch / "out.folded").read_text().endswith(";mark 3\n")
