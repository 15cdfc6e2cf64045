"""The flame graph in Chromium and Firefox, judged by what it paints and says under the pointer."""

import contextlib

import formats_support as formats
import pytest
from harness import machine, workloads
from harness.browser import Browser
from harness.firefox import Firefox
from stackctl_support import run

ROW = 19
IN_ONE_BROWSER = pytest.mark.parametrize("browser", [Browser], indirect=True, ids=["chromium"])


class Graph:
    """A place in the graph is a fraction of its width, and a row counted from the root."""

    def __init__(self, browser, path):
        self.browser = browser
        self.root_on_top = False
        browser.open(path)

    def point(self, across, row):
        box, from_root = self.browser.bounds("#graph"), (row + 0.5) * ROW
        y = box["top"] + from_root if self.root_on_top else box["bottom"] - from_root
        return box, box["left"] + across * box["width"], y

    def name(self, across, row):
        self.browser.hover(*self.point(across, row)[1:])
        return self.browser.text("#name")

    def names(self, across, rows):
        return [self.name(across, row) for row in rows]

    def weight(self, across, row):
        self.name(across, row)
        return self.browser.text("#weight").split("  ·  ")

    def click(self, across, row):
        self.browser.click_at(*self.point(across, row)[1:])

    def colour(self, across, row):
        """Red, green, blue and opacity, above the text."""
        box, x, y = self.point(across, row)
        pixel = f"{x - box['left']}, {y - box['top'] - ROW / 2 + 2}, 1, 1"
        context = "document.getElementById('graph').getContext('2d')"
        return self.browser.evaluate(f"[...{context}.getImageData({pixel}).data]")

    def search(self, query):
        self.browser.click("h1")
        self.browser.press("/")
        self.browser.type(query)
        return self.browser.text("#matched")


@pytest.fixture(scope="module", params=[Browser, Firefox], ids=["chromium", "firefox"])
def browser(request, tmp_path_factory):
    with contextlib.closing(request.param(tmp_path_factory.mktemp("browser"))) as browser:
        yield browser


@pytest.fixture
def show(browser):
    """show(path) gives a Graph. The test fails if the page throws, or asks for any other file."""
    browser.problems.clear()
    yield lambda path: Graph(browser, path)
    assert browser.problems == []


@pytest.fixture
def graph(show, scratch):
    """From the left: [lost] to 0.1, parse to 0.7, render to 0.8, and setup."""
    return show(formats.write(scratch / "out.html"))


def test_widths_follow_the_totals(graph, browser):
    assert browser.text("h1") == "Allocations"
    assert browser.text("#totals") == "10.0 KiB in 4 stacks, recorded over 2.50 s"
    stack = ["all", "made-up", "main", "<module>", "eval", "parse", "malloc"]
    assert graph.names(0.11, range(7)) == graph.names(0.69, range(7)) == stack
    assert [graph.name(0.09, 2), graph.name(0.71, 5), graph.name(0.81, 3)] == [
        "[lost]",
        "render",
        "setup",
    ]
    assert graph.weight(0.5, 5) == ["6.00 KiB", "60.0% of all", "0 B in itself"]
    assert graph.colour(0.5, 7)[3] == 0 < graph.colour(0.75, 7)[3]


def test_colours_follow_the_runtime(graph):
    for row, python in [(2, False), (3, True), (4, False), (5, True)]:
        red, _, blue, _ = graph.colour(0.5, row)
        assert blue - red > 50 if python else red - blue > 50


def test_a_click_zooms_and_escape_returns(graph, browser):
    graph.click(0.75, 5)
    assert graph.names(0.01, [4, 5, 6, 7]) == ["eval", "render", "render", "malloc"]
    assert graph.weight(0.99, 7)[:3] == ["1.00 KiB", "10.0% of all", "100.0% of the zoom"]
    browser.press("Escape")
    assert graph.name(0.5, 5) == "parse"


def test_the_keyboard_moves_and_zooms(graph, browser):
    graph.click(0.5, 0)
    browser.press("ArrowUp", "ArrowUp", "ArrowUp", "ArrowRight")
    assert browser.text("#name") == "setup"
    browser.press("Enter")
    assert graph.name(0.01, 4) == "calloc"


def test_search_counts_each_stack_once(graph):
    plain = graph.colour(0.75, 5)
    assert graph.search("render") == "1.00 KiB (10.0%)"
    assert graph.colour(0.75, 5) != plain and graph.colour(0.5, 5)[3] < 255
    assert graph.search("^[cm]alloc$") == "9.00 KiB (90.0%)"
    assert graph.search("[lost]") == "1.00 KiB (10.0%)"
    assert graph.search("Render") == graph.search("^x+$") == "No match"
    assert graph.search("(").startswith("Invalid pattern: ")


def test_a_query_is_either_text_or_a_pattern(show, scratch):
    slow = "a_long_name_of_the_kind_that_makes_an_engine_backtrack_for_ever"
    names = ["operator+", "operator<<", "sqlite3VdbeExec", "JSONEncode", slow, "main.py"]
    totals = "".join(f"1 {2**at} {name}\n" for at, name in enumerate(names))
    graph = show(formats.write(scratch / "out.html", totals))
    queries = {"operator+": 1, "operator*": 0, "operator.+": 3, "[Ss]qlite[0-9]": 4, "[libc]": 0}
    queries |= {r"json\S+code": 8, r"(\w+_?)+\.py$": 32, "^(?!operator|a_|m[a-z]{3})": 12}
    queries |= {r"(?<=\d)v|(n|\.){2}": 36}
    for query, weight in queries.items():
        assert graph.search(query).startswith(f"{weight} B (" if weight else "No match"), query


def test_enter_goes_from_match_to_match(graph, browser):
    graph.search("alloc")
    seen = []
    for _ in range(4):
        browser.press("Enter")
        seen.append([browser.text("#name"), browser.text("#weight").split()[0]])
    assert seen == [["malloc", "6.00"], ["calloc", "2.00"], ["malloc", "1.00"], seen[0]]


def test_a_match_in_a_hidden_kind_is_told_from_none(graph, browser):
    browser.click("#legend [value=python]")
    assert graph.search("render") == "Only in hidden kinds"


def test_a_long_name_can_be_read_whole(show, browser, scratch):
    name = "std::vector<" * 60 + "int" + ">" * 60
    graph = show(formats.write(scratch / "out.html", f"1 1 main {name}\n"))
    before = browser.bounds("#graph")
    assert graph.name(0.5, 3) == name
    shown, room = browser.bounds("#name"), browser.bounds("#frame")
    assert (
        shown["right"] <= room["right"] and browser.bounds("#place")["bottom"] <= room["bottom"] + 1
    )
    assert browser.bounds("#graph") == before


def test_the_zoom_outlasts_each_control(graph, browser):
    def zoomed():
        browser.hover(1, 1)
        return browser.text("#name"), browser.text("#weight").split("  ·  ")[0]

    graph.click(0.75, 5)
    for _ in range(2):
        browser.click("#legend [value=native]")
        assert zoomed() == ("render", "1.00 KiB")
    browser.click("#reverse")
    assert zoomed() == ("render", "1.00 KiB")
    graph.root_on_top = True
    assert graph.names(0.01, range(1, 5)) == ["malloc", "render", "render", "eval"]
    browser.click("#reverse")
    browser.evaluate("document.getElementById('column').focus()")
    browser.press("ArrowUp")
    assert zoomed() == ("render", "5 alloc_objects")
    browser.click("#reset")
    assert zoomed() == ("all", "100 alloc_objects")


def test_after_the_wheel_the_footer_names_what_a_click_takes(show, browser, scratch):
    frames = " ".join(f"f{depth}" for depth in range(200))
    graph = show(formats.write(scratch / "out.html", f"1 1 {frames}\n"))
    before, (_, x, y) = graph.name(0.5, 5), graph.point(0.5, 5)
    browser.wheel(x, y, -20 * ROW)
    machine.wait_until(lambda: browser.text("#name") == "f23", "the frame under the pointer")
    browser.click_at(x, y)
    assert (before, browser.text("#name")) == ("f3", "f23")


def test_a_live_page_says_what_each_column_is(show, browser, daemon, scratch):
    freed = (
        "#include <stdlib.h>\nvoid *volatile p; int main(void) { p = malloc(1 << 26); free(p); }"
    )
    options = ["--live", "--socket", daemon.socket, "-o", scratch / "out.html"]
    run("alloc", *options, "--", workloads.build_text(freed))
    show(scratch / "out.html")
    assert browser.text("h1") == "Live memory"
    assert browser.text("#empty").startswith("Live memory: none.")
    browser.evaluate("document.getElementById('column').focus()")
    browser.press("ArrowUp", "ArrowUp")
    assert browser.text("h1") == "Allocated memory"
    assert browser.text("#totals").startswith("64.0 MiB") and not browser.bounds("#empty")["height"]


def test_what_is_uncertain_is_marked(show, scratch):
    graph = show(formats.write(scratch / "out.html", formats.UNCERTAIN))
    assert graph.names(0.1, range(2, 6)) == [
        "[incomplete: no_unwind_info]",
        "work",
        "[gap]",
        "kernel",
    ]
    boxes = {graph.name(across, 3): across for across in (0.25, 0.9)}
    shades = {
        name: len({tuple(graph.colour(across + step / 500, 3)) for step in range(8)})
        for name, across in boxes.items()
    }
    assert shades == {"caller": 1, "caller [guessed]": 2}
    assert graph.search("[guessed]") == "5 B (50.0%)"
    assert graph.search("^caller$") == "8 B (80.0%)"


def test_other_columns(graph, browser):
    browser.evaluate("document.getElementById('column').focus()")
    browser.press("ArrowUp")
    assert graph.weight(0.5, 3)[:2] == ["90 alloc_objects", "90.0% of all"]


def test_the_legend_hides_a_kind(graph, browser):
    browser.click("#legend [value=native]")
    assert graph.names(0.5, range(4)) == ["all", "made-up", "<module>", "parse"]
    assert graph.weight(0.5, 3) == ["6.00 KiB", "60.0% of all", "6.00 KiB in itself"]


def test_callers(graph, browser):
    browser.click("#reverse")
    graph.root_on_top = True
    assert graph.names(0.95, range(5)) == ["all", "malloc", "render", "render", "eval"]
    assert graph.weight(0.5, 1) == ["7.00 KiB", "70.0% of all"]


def test_the_deepest_stack_scrolls(show, browser, scratch):
    frames = " ".join(f"f{depth}" for depth in range(1536))
    graph = show(formats.write(scratch / "out.html", f"1 1 {frames}\n"))
    assert graph.name(0.5, 2) == "f0"
    browser.evaluate("document.getElementById('scroller').scrollTop = 0")
    graph.root_on_top = True
    assert graph.name(0.5, 0) == "f1535"


@IN_ONE_BROWSER
def test_one_of_100000_stacks_can_be_found_and_reached(show, browser, scratch):
    def stack(number):
        return " ".join(f"py:bit{bit}_{number >> bit & 1}" for bit in range(17))

    totals = "".join(f"1 1024 {stack(number)} leaf{number}\n" for number in range(100000))
    graph = show(formats.write(scratch / "out.html", totals))
    assert browser.text("#totals").startswith("97.7 MiB in 100,000 stacks")
    assert graph.search("^leaf0$") == "1.00 KiB (0.001%)"
    assert graph.colour(0, 11)[3] == 255 > graph.colour(0.51, 4)[3] > 0
    for row in (7, 13):
        graph.click(0.001, row)
    browser.evaluate("document.getElementById('scroller').scrollTop = 1e6")
    assert graph.names(0.001, [18, 19]) == ["bit16_0", "leaf0"]


def test_a_crowd_of_narrow_frames_can_be_zoomed_into(show, scratch):
    totals = "".join(f"1 1 main f{number:04}\n" for number in range(5000))
    graph = show(formats.write(scratch / "out.html", totals))
    assert graph.name(0.001, 3).startswith("f0000 … f0")
    graph.click(0.001, 3)
    assert graph.name(0.003, 3) == "f0000"


def test_a_recording_of_nothing_says_so(show, browser, scratch):
    show(formats.write(scratch / "out.html", ""))
    assert browser.bounds("#empty")["height"] > 0


def test_hostile_names_stay_text(show, browser, daemon, scratch):
    graph = show(formats.trace_hostile_names(daemon, scratch / "out.html"))
    names = graph.names(0.5, range(8))
    assert names[1] == formats.HOSTILE_COMM_SHOWN
    assert graph.name(0.5, names.index("mark") - 1) == formats.HOSTILE_SHOWN
    assert formats.HOSTILE_FILE_SHOWN in browser.text("#place")
    assert formats.HOSTILE_FILE_SHOWN in browser.text("h1")
    assert browser.evaluate("document.querySelectorAll('script, img, b').length") == 2


@IN_ONE_BROWSER
def test_patterns_match_as_the_browsers_own_do(graph, browser):
    compare = r"""(() => {
        const parts = ["a", "b", ".", "[ab]", "[^a]", "\\w", "\\b", "^", "$", "(", "(", "(?:",
            "(?=",
            "(?<!", ")", ")", "|", "*", "+", "?", "{2}", "{1,2}", "{2,}", "{", "\\."];
        let seed = 1, tried = 0;
        const pick = (from) => from[(seed = (seed * 48271) % 2147483647) % from.length];
        const some = (from, count) => Array.from({length: count}, () => pick(from)).join("");
        for (let i = 0; i < 20000; i++) {
            const [query, text] = [some(parts, 1 + i % 7), some("aab.{", i % 6)];
            let own;
            try { own = new RegExp(query); } catch { continue; }
            tried++;
            const ends = readChoice(query.match(TOKEN), "")(text, everywhere(text));
            if (own.test(text) !== ends.length > 0) return [query, text];
        }
        return tried > 3000;
    })()"""
    assert browser.evaluate(compare) is True
