"""This machine's Node.js, with no flags but those that choose how it compiles."""

import json
import os
from pathlib import Path

import js_support
import pytest
from harness import interpreters, machine, workloads
from js_support import js_frames, run_scenes

RUNTIMES = ["js", "jit"]
SAMPLES = 1500 if machine.GUEST == "arm64" else 3000

pytestmark = [pytest.mark.arm64, pytest.mark.slow]


@pytest.fixture
def node():
    return workloads.tool("node")


@pytest.fixture
def client(make_client):
    return make_client(lines=True)


def name_at_each_stop(client, count):
    def between(process):
        for _ in range(count):
            process.release()
            process.wait_stopped()
            client.stacks()

    return between


def name_by_the_map(client):
    def between(process):
        path = Path(f"/tmp/perf-{process.pid}.map")
        try:
            process.release()
            process.wait_stopped()
            client.stacks()
        finally:
            path.unlink()

    return between


def perf_map_flags(folder):
    return ["--perf-basic-prof", f"--logfile={folder}/log", "--no-logfile-per-isolate"]


def test_frames_equal_error_stack_in_every_tier(make_client, node):
    for flags, rounds in js_support.TIERS.values():
        js_support.check_scenes(make_client(lines=True), node, flags, rounds)
    js_support.check_moves(make_client(lines=True), node)


def test_webassembly_equals_error_stack_in_every_tier(make_client, node):
    js_support.check_wasm(make_client, node)


def test_webassembly_is_named_in_the_same_way_with_a_perf_map(client, node, scratch):
    flags = perf_map_flags(scratch)
    results = run_scenes(
        client, node, js_support.WASM_SCENES, flags, between=name_by_the_map(client)
    )
    interpreters.assert_equal_to_reports(results, "js")


def test_modules_with_the_same_code_have_their_own_names(client, node):
    results = run_scenes(
        client, node, ["wasmTwins"], ["--expose-gc"], 0, name_at_each_stop(client, 20 + 1)
    )
    assert len(results) == 20
    interpreters.assert_equal_to_reports(results, "js")


@pytest.mark.every_kernel
def test_optimised_frames(client, node):
    flags = ["--no-concurrent-recompilation"]
    js_support.check_scenes(client, node, flags, 5000, ["calls", "deoptimisation", "wasm"])


@pytest.mark.parametrize("program", js_support.PROGRAMS)
def test_samples_of_a_real_program(client, node, program):
    js_support.check_program(client, node, program, SAMPLES)


def test_no_impossible_caller_while_code_and_heap_churn(client, node):
    js_support.check_churn(client, node, SAMPLES)


def run_unseen(daemon, client, node, scene, afterwards=lambda: None, **environment):
    def between(process):
        with daemon.paused():
            process.release()
            process.wait_stopped()
            process.run()
            afterwards()

    return run_scenes(client, node, [scene], between=between, env={**os.environ, **environment})


@pytest.mark.parametrize("batched", [False, True])
def test_names_and_lines_outlive_the_process(daemon, make_client, node, batched):
    client = make_client(daemon, lines=True, batched=batched)
    interpreters.assert_equal_to_reports(run_unseen(daemon, client, node, "calls"), "js")


LONG_TEXT = "// filler\n" * 50_000


@pytest.mark.parametrize(
    "name, start, export",
    [("long.cjs", "// é\n", "module.exports ="), ("long é.mjs", "\ufeff// 𝒳\n", "export default")],
    ids=["script", "module"],
)
def test_lines_of_a_long_file_outlive_the_process(
    daemon, client, node, scratch, name, start, export
):
    path = scratch / name
    path.write_text(f"{start}{LONG_TEXT}{export} function far(f) {{ f(1); }}", encoding="utf-8")
    results = run_unseen(daemon, client, node, "longFile", LONG_FILE=str(path))
    interpreters.assert_equal_to_reports(results, "js")
    assert ["far", 50_002] in [[name, line] for name, _, line in js_frames(results[0][0])]


def test_long_file_that_was_edited_gives_no_wrong_lines(daemon, client, node, scratch):
    path, code = scratch / "long.cjs", "module.exports = function far(f) { f(1); }"
    path.write_text(LONG_TEXT + code)

    def edit():
        path.write_text(LONG_TEXT.replace("r\n", "\n\n") + code)

    [(stack, _)] = run_unseen(daemon, client, node, "longFile", edit, LONG_FILE=str(path))
    assert ["far", str(path), 0] in js_frames(stack)


def test_a_stack_keeps_its_id_when_its_objects_move(client, node):
    flags = [*js_support.MOVING, "--jitless"]
    results = run_scenes(client, node, ["repeats"], flags)
    # The first calls of an add-on take other paths through V8.
    assert len({stack.canonical_id for stack, _ in results[-5:]}) == 1
    interpreters.assert_equal_to_reports(results, "js")


def test_baseline_code_at_a_reused_address_has_its_own_name(client, node):
    flags = ["--expose-gc", "--always-sparkplug", "--no-opt", "--no-compilation-cache"]
    results = run_scenes(client, node, ["twins"], flags)
    assert len(results) == 90
    interpreters.assert_equal_to_reports(results, "js")


def test_what_the_daemon_has_forgotten_is_sent_again(client, node):
    results = run_scenes(
        client, node, ["floods", "calls"], between=name_at_each_stop(client, 8 + 1)
    )
    interpreters.assert_equal_to_reports(results, "js")


def test_a_function_that_cannot_be_read_flaws_the_stack(client, node):
    flags = ["--expose-gc", "--single-threaded"]
    (hidden, expected), shown = run_scenes(client, node, ["hidden"], flags)
    assert len(js_frames(hidden)) < len(expected)
    assert (hidden.end, hidden.functions[-1]) == ("runtime_unreadable", "_start")
    interpreters.assert_equal_to_reports([shown], "js")


def test_tables_that_are_too_long_flaw_the_stack(client, node):
    flags = ["--allow-natives-syntax", "--max-optimized-bytecode-size=1000000"]
    *unoptimised, (stack, _) = run_scenes(client, node, ["huge"], flags)
    interpreters.assert_equal_to_reports(unoptimised, "js")
    assert "huge" in stack.functions and stack.end == "runtime_unreadable"


def test_a_script_that_a_debugger_edits_has_its_new_lines(client, node):
    results = run_scenes(client, node, ["edited"])
    assert [expected[1] for _, expected in results] == [["edited", "edited.js", n] for n in (1, 3)]
    interpreters.assert_equal_to_reports(results, "js")


def test_without_lines_frames_are_still_named(make_client, node):
    for stack, expected in run_scenes(make_client(), node, ["calls"]):
        assert [it[0] for it in js_frames(stack)] == [it[0] for it in expected]


def test_a_stripped_file_has_the_names_of_builtins(make_client, node, scratch):
    js_support.check_stripped(make_client, node, scratch)


def test_the_number_of_the_version_plays_no_part(make_client, node, scratch):
    js_support.check_disguised(make_client, node, scratch)


@pytest.mark.parametrize(
    "edit, said",
    [
        (js_support.without_constant("HeapObjectTag"), "without metadata"),
        (js_support.without_constant("TaggedSize"), "unknown: 1"),
        (js_support.with_constant("class_Script__line_ends__Object", 64), "unknown: 1"),
    ],
    ids=["no_constants", "one_missing", "field_moved"],
)
@pytest.mark.new_daemon
def test_an_unknown_build_falls_back_to_its_perf_map(daemon, client, node, scratch, edit, said):
    """Without the first constant that is looked for, a build counts as having none."""

    argv = js_support.edited_copy(node, scratch, edit)
    flags = perf_map_flags(scratch)
    flags += ["--always-sparkplug", "--no-opt"]
    stack, _ = run_scenes(client, argv, ["calls"], flags, 3, name_by_the_map(client))[0]

    names = [it.function or "" for it in stack.frames if it.kind == "jit"]
    assert [name for name in names if "innermost" in name], stack
    assert not js_frames(stack) and stack.functions[-1] == "_start"
    assert stack.end == "runtime_unsupported"
    assert said in daemon.log and "perf map" in daemon.log


@pytest.mark.new_daemon
def test_stackctl_names_a_short_script(daemon, node, scratch):
    script = scratch / "short.js"
    script.write_text('function first() {\n  require("os").getPriority();\n}\nfirst();\n')
    probe = "tracepoint:syscalls:sys_enter_getpriority"
    stackctl = [machine.BIN / "stackctl", "trace", probe, "--socket", daemon.socket]

    output = machine.run([*stackctl, "--format", "json", "--", node, script]).stdout

    [event] = map(json.loads, output.splitlines())
    own = [(it["function"], it["line"]) for it in event["frames"] if it["file"] == str(script)]
    assert (own, event["end"]) == ([("first", 2), ("<anonymous>", 4)], "complete")
