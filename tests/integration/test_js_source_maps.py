"""Frames of compiled and minified TypeScript. Files and lines are those of `Error().stack` under
--enable-source-maps, and names those that V8 gives the same code when it is not minified."""

import json
import shutil

import js_support
import pytest
import stackctl_support as stackctl
from harness import interpreters, machine, workloads
from harness.probes import uprobe
from harness.runtimes import install

RUNTIMES = ["js"]
OPTIMISED = 10000


@pytest.fixture(
    params=["debian", *(pytest.param(it, marks=pytest.mark.runtimes) for it in "20 22 26".split())]
)
def node(request):
    if request.param == "debian":
        return workloads.tool("node")
    return install(f"nodejs={request.param}") / "bin" / "node"


@pytest.fixture
def project(scratch):
    return shutil.copytree(js_support.SCRIPTS / "mapped", scratch / "my é app" / "src").parent


def bundle(project, *options):
    script = project / "dist" / "bundle.js"
    common = ["--bundle", "--platform=node", "--charset=utf8", f"--outfile={script}"]
    machine.run([workloads.tool("esbuild"), project / "src" / "main.ts", *common, *options])
    return script


def trace(client, node, project, argv, rounds=0, while_stopped=lambda: None):
    """Gives the project's frames in each stack, and those that the program has reported."""

    def between(process):
        while_stopped()
        process.release()
        process.wait_stopped()
        client.stacks()

    argv = [node, "--enable-source-maps", "--no-concurrent-recompilation", *argv]
    probe = uprobe(js_support.addon(), "js_probe")
    argv += [js_support.addon(), rounds]
    results = interpreters.run_reporting(client, argv, probe, between=between)
    assert [stack.end for stack, _ in results] == ["complete"] * 3
    assert bool(rounds) == any(it.inlined for it in results[-1][0].frames if it.kind == "js")

    def own(frames):
        return [frame for frame in frames if (frame[1] or "").startswith(str(project))]

    return [own(js_support.js_frames(it)) for it, _ in results], [own(it) for _, it in results]


def places(stacks):
    return [[frame[1:] for frame in frames] for frames in stacks]


def names(stacks):
    return [[frame[0] for frame in frames] for frames in stacks]


def assert_in_originals(project, got, expected):
    files = {file for frames in expected for _, file, _ in frames}
    assert files == {str(project / "src" / it) for it in ("main.ts", "lib/shapes.ts")}
    assert places(got) == places(expected)


def test_minified_bundle_has_its_original_names(make_client, node, project):
    plain, _ = trace(make_client(lines=True), node, project, [bundle(project)])
    assert {"Circle", "declared", "arrow", "expression", "area"} < set(sum(names(plain), []))

    for kind, rounds in [("linked", 0), ("inline", OPTIMISED)]:
        script = bundle(project, "--minify", f"--sourcemap={kind}")
        assert "declared" not in script.read_text()
        got, expected = trace(make_client(lines=True), node, project, [script], rounds)
        assert_in_originals(project, got, expected)
        assert names(got) == names(plain)


def test_files_from_the_typescript_compiler(client, node, project):
    options = ["--sourceMap", "--target", "es2020", "--module", "commonjs", "--newLine", "crlf"]
    options += ["--emitBOM", "--noResolve", "--noLib", "--outDir", "out"]
    sources = ["src/main.ts", "src/lib/shapes.ts"]
    # Without its library it is quick, and complains of types but compiles.
    machine.run([workloads.tool("tsc"), *options, *sources], cwd=project, check=False)
    assert_in_originals(project, *trace(client, node, project, [project / "out" / "main.js"]))


def test_text_that_a_loader_has_compiled_in_memory(client, node, project):
    """As with tsx and ts-node, the script has the name of a file with another text."""
    compiled = bundle(project, "--sourcemap=inline").rename(project / "compiled")
    loader = project / "dist" / "loader.js"
    loader.write_text(
        "require.extensions['.ts'] = (module, name) => "
        f"module._compile(require('fs').readFileSync({json.dumps(str(compiled))}, 'utf8'), name);"
    )
    argv = ["--require", loader, project / "src" / "main.ts"]
    got, expected = trace(client, node, project, argv)
    assert_in_originals(project, *([it[:-1] for it in each] for each in (got, expected)))


def test_index_map_of_a_long_script(make_client, node, project):
    script = bundle(project, "--minify", "--sourcemap")
    path, lines = script.with_suffix(".js.map"), 50_000
    script.write_text("// filler\n" * lines + script.read_text())
    section = {"offset": {"line": lines, "column": 0}, "map": json.loads(path.read_text())}
    section["map"]["sources"] = [str(path.parent / it) for it in section["map"]["sources"]]
    path.write_text(json.dumps({"version": 3, "sources": [], "sections": [section]}, indent=1))
    script.write_text(script.read_text().replace(path.name, "a b.map"))
    path.rename(path.with_name("a b.map"))
    got, _ = trace(make_client(), node, project, [script])

    script = bundle(project, "--minify", "--sourcemap")
    _, expected = trace(make_client(), node, project, [script])
    assert_in_originals(project, got, expected)


@pytest.mark.parametrize("change", ["rebuilt", "deleted", "cut"])
def test_map_that_does_not_fit_leaves_the_frames_as_they_run(client, node, project, change):
    script = bundle(project, "--sourcemap")
    path = script.with_suffix(".js.map")

    def rebuild():
        source = project / "src" / "lib" / "shapes.ts"
        source.write_text("console.assert(true);\n" + source.read_text())
        bundle(project, "--sourcemap")

    changes = {"rebuilt": rebuild, "deleted": path.unlink}
    changes["cut"] = lambda: path.write_bytes(path.read_bytes()[:-20])
    text = script.read_text().splitlines()
    got, _ = trace(client, node, project, [script], while_stopped=changes[change])
    assert {file for frames in got for _, file, _ in frames} == {str(script)}
    assert [text[frames[0][2] - 1].strip() for frames in got] == ["hit();"] * 3


@pytest.mark.runtimes
def test_denos_typescript_has_no_wrong_lines(make_daemon, scratch):
    script = scratch / "main.ts"
    script.write_text("type A = {\n};\nfunction leaf() {\n  Error().stack; Deno.uid();\n}\nleaf();")
    deno = [install("deno=2.8") / "bin" / "deno", "run", "-A", script]
    probe, env = "tracepoint:syscalls:sys_enter_getuid", {"DENO_DIR": str(scratch)}
    events = stackctl.trace(make_daemon("--worker-timeout", "300s"), probe, "--", *deno, env=env)
    assert {it.line for each in events for it in each.frames if it.function == "leaf"} == {None}
