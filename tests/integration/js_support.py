"""Checks that any Node.js must pass. Expected frames are those of its own `Error().stack`."""

import collections
import re
import struct
from pathlib import Path

from harness import elf, interpreters, machine, npm, workloads
from harness.probes import uprobe

SCRIPTS = workloads.SOURCES / "js"
TYPESCRIPT = "/usr/share/nodejs/typescript"
SQL_JS = "sql.js@1.17.0"
SCENES = ["calls", "builtins", "generators", "names", "deoptimisation", "loop", "passes"]
SCENES += ["arrays", "recursion", "longSource", "awaiting", "workers"]

# Under emulation a function is hot after a tenth of the work.
EAGER, HOT = (["--interrupt-budget=13000"], 1000) if machine.GUEST == "arm64" else ([], 10000)

# The flags, and how often each scene runs before it is probed. The last compiles at once, and so
# is optimised however busy the machine is.
TIERS = {
    "cold": ([], 0),
    "warm": (EAGER, HOT),
    "jitless": (["--jitless"], 10),
    "baseline": (["--always-sparkplug", "--no-opt"], 10),
    "optimised": ([*EAGER, "--no-concurrent-recompilation"], HOT),
}
WASM_SCENES = ["wasm", "bareWasm"]
ONE_TURN = [it for it in SCENES if it not in ("awaiting", "workers")]
WASM_TIERS = {
    "Liftoff": ([], 0),
    "TurboFan": (["--no-liftoff"], 0),
    "optimised": (TIERS["optimised"][0] + ["--wasm-tiering-budget=1000"], HOT),
}
MOVING = ["--expose-gc", "--compact-on-every-full-gc"]

PROGRAMS = {
    "compiler": ([SCRIPTS / "compiler.js", TYPESCRIPT], "createProgram"),
    "server": ([SCRIPTS / "server.js"], "respond"),
}


def addon():
    return workloads.build("js/addon.c", flags=["-shared", "-fPIC"], name="addon.node")


def js_frames(stack):
    return interpreters.frames_of(stack, "js")


def is_wasm(frame):
    return (frame[1] or "").startswith("wasm://")


def command(node, flags=()):
    """`node` is a program, the start of a command, or a function that gives one for V8's flags."""
    if callable(node):
        return node(flags)
    return [*(node if isinstance(node, list) else [node]), *flags]


def deno_command(path, folder):
    start = ["env", f"DENO_DIR={folder}/cache", "DENO_NO_UPDATE_CHECK=1", path, "run", "-A"]
    return lambda flags: [*start, *[f"--v8-flags={','.join(flags)}"] * bool(flags)]


def run_scenes(client, node, scenes, flags=(), rounds=0, between=None, watch=True, env=None):
    def name_while_alive(process):
        process.release()
        process.wait_stopped()
        client.stacks()

    argv = [*command(node, flags), SCRIPTS / "scenes.js", addon(), rounds, *scenes]
    probe = uprobe(addon(), "js_probe")
    return interpreters.run_reporting(client, argv, probe, env, watch, between or name_while_alive)


def excuse_denos_own_lines(results):
    """Some releases keep the text of their own scripts where only their code can find it."""
    for stack, expected in results:
        for (_, file, line), frame in zip(js_frames(stack), expected):
            if (file or "").startswith("ext:") and not line:
                frame[2] = 0


def check_scenes(client, node, flags, rounds, scenes=SCENES):
    results = run_scenes(client, node, scenes, flags, rounds)
    excuse_denos_own_lines(results)
    interpreters.assert_equal_to_reports(results, "js")
    stacks = [stack for stack, _ in results]
    for stack in stacks:
        assert stack.functions[:2] == ["js_probe", "js_hit"], stack
        assert not any(frame.guessed for frame in stack.frames), stack
    if "passes" in scenes:
        [deep] = [stack for stack in stacks if "passes" in stack.functions]
        order = [name for name in deep.functions if name in ("descend", "js_relay")]
        assert order == ["descend", "js_relay"] * 100 + ["descend"]
    if "calls" in scenes and "--no-concurrent-recompilation" in flags:
        assert any(it.inlined for stack in stacks for it in stack.frames if it.kind == "js")
    return stacks


def check_moves(client, node):
    stacks = check_scenes(client, node, MOVING, 0, ["moves"])
    assert len(stacks) == 12


def check_wasm(make_client, node, scenes=WASM_SCENES, tiers=WASM_TIERS.values()):
    for flags, rounds in tiers:
        stacks = check_scenes(make_client(lines=True), node, flags, rounds, scenes)
        assert all({"wasm_leaf", "größe"} <= set(it.functions) for it in stacks)


def sample(client, argv, count):
    stacks = interpreters.sample(client, argv, count)
    failures = collections.Counter(
        (it.end, *it.functions[:1], *it.functions[-2:]) for it in stacks if it.end != "complete"
    )
    print(*failures.most_common(8), sep="\n")
    interpreters.assert_complete_and_named(stacks, "js")
    return stacks


def check_program(client, node, program, count):
    argv, function = PROGRAMS[program]
    stacks = sample(client, [*command(node), *argv], count)
    lines = [line for stack in stacks for _, file, line in js_frames(stack) if file]
    print(f"{sum(map(bool, lines))} of {len(lines)} frames of scripts have a line")
    assert sum(map(bool, lines)) >= 0.95 * len(lines)
    assert any(function in stack.functions for stack in stacks)


def check_database(client, node, build, count):
    """Takes one of sql.js's builds. The one for debugging calls back into JavaScript more."""
    library = npm.install(SQL_JS) / "dist" / build
    stacks = sample(client, [*command(node), SCRIPTS / "database.js", library], count)
    whole = [it for it in stacks if it.end == "complete" and all(f[0] for f in js_frames(it))]
    inside = [it for it in whole if any(map(is_wasm, js_frames(it)))]
    print(f"{len(whole)} of {len(stacks)} are whole and named, {len(inside)} in WebAssembly")
    assert len(whole) >= 0.995 * len(stacks)
    assert inside and all("respond" in it.functions for it in inside)


def assert_possible_in_churn(stack):
    """Returns the number of the script that the stack is in, if any."""
    frames = js_frames(stack)
    own = [at for at, (_, file, _) in enumerate(frames) if re.match(r"churn-\d", file or "")]
    own = [at for at in own if frames[at][0] != "<anonymous>"]  # the script's body
    if not own:
        return None
    number = int(re.search(r"\d+", frames[own[0]][1])[0])
    assert own == list(range(own[0], own[0] + len(own))), stack
    for depth, at in enumerate(reversed(own)):
        assert frames[at][:2] == [f"{'abcd'[depth]}{number}", f"churn-{number}.js"], stack
        assert frames[at][2] in (0, number % 50 + 1 + depth), frames
    assert stack.end != "complete" or frames[own[-1] + 1][0] == "drive", stack
    return number


def check_churn(client, node, count):
    stacks = sample(client, [*command(node, MOVING), SCRIPTS / "churn.js"], count)
    scripts = [assert_possible_in_churn(stack) for stack in stacks]
    print(f"{len(scripts) - scripts.count(None)} samples in {len(set(scripts)) - 1} scripts")
    assert len(set(scripts)) > 5


def edited_copy(node, folder, edit):
    """Runs Node.js with its V8 changed by `edit(source, copy)`. Returns the start of a command."""
    library = re.search(r"=> (\S+/libnode\.so\S*)", machine.run(["ldd", node]).stdout)
    source = Path(library[1] if library else node)
    edit(source, folder / source.name)
    (folder / source.name).chmod(0o755)
    if not library:
        return [folder / source.name]
    # A preloaded library also stands in for the one that the program names.
    others = f"LD_LIBRARY_PATH={source.parent}"
    return ["env", others, f"LD_PRELOAD={folder / source.name}", node]


def strip(source, copy):
    machine.run(["strip", "-o", copy, source])


def without_constant(name):
    """An edit that renames a constant, to which nothing in the program refers."""
    symbol = f"v8dbg_{name}\0".encode()
    return lambda source, copy: copy.write_bytes(
        source.read_bytes().replace(symbol, symbol.upper())
    )


def exported_address(path, symbol):
    exported = machine.run(["nm", "--dynamic", path]).stdout
    return int(exported[: exported.index(f" {symbol}\n")].rsplit(maxsplit=2)[1], 16)


def with_constant(name, value):
    def edit(source, copy):
        image = bytearray(source.read_bytes())
        at = elf.offset_at(source, exported_address(source, f"v8dbg_{name}"))
        image[at : at + 4] = value.to_bytes(4, "little")
        copy.write_bytes(image)

    return edit


def disguise(source, copy):
    """Points the symbol of V8's major version at a number of 128.

    V8 checks its own against its snapshot, so its references get the address that they had.
    """
    major = "_ZN2v88internal7Version6major_E"
    old, new = (exported_address(source, it) for it in (major, "v8dbg_FirstNonstringType"))
    image = source.read_bytes().replace(struct.pack("QQ", old, 4), struct.pack("QQ", new, 4))
    relocations = machine.run(["readelf", "-rW", source]).stdout
    for slot, info in re.findall(rf"^(\w+) +(\w+) .* {major} ", relocations, re.M):
        relative = int(re.search(r"(\w+) R_\w+_RELATIVE", relocations)[1], 16)
        before = struct.pack("3Q", int(slot, 16), int(info, 16), 0)
        image = image.replace(before, struct.pack("3Q", int(slot, 16), relative, old))
    copy.write_bytes(image)
    assert exported_address(copy, major) == new


def check_disguised(make_client, node, folder):
    argv = edited_copy(node, folder, disguise)
    check_scenes(make_client(lines=True), argv, *TIERS["optimised"], ONE_TURN + ["wasm"])


def check_stripped(make_client, node, folder, has_names=True):
    """Where the file has symbols, they are the reference for the names of builtins."""
    names = []
    for argv in (node, edited_copy(node, folder, strip)):
        [stack, *_] = check_scenes(make_client(lines=True), argv, [], 0, ["builtins"])
        names.append([it for it in stack.functions if (it or "").startswith("Builtins_")])
    assert "Builtins_JSEntry" in names[0]
    assert names[1] == (names[0] if has_names else [])
