"""`ipu report`, in headless Chromium."""

import json
import re
import subprocess

import numpy as np
import pytest

from harness import browser, models, tools
from op_cases import normal

MARKUP = '</script><img src=x onerror="document.title=1"><!-- &amp; /*DATA*/'
TILES = 16


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    weights = {"up": normal(128, 512), "down": normal(512, 128)}
    body = "[fc1] a = MatMul(x, up)  [gelu] b = Gelu(a)  [fc2] y = MatMul(b, down)"
    built = models.build(20, body, {"x": normal(256, 128)}, weights)
    built.graph.node[0].name = MARKUP
    path = models.save(built, tmp_path_factory.mktemp("report"))
    return path.rename(path.with_name("<b>model.onnx"))


@pytest.fixture(scope="module")
def compiled(model):
    """What `ipu compile` says of the package, and the package's report."""
    package, report = model.with_suffix(".ipu"), model.with_suffix(".html")
    printed = tools.call(
        tools.IPU, "compile", model, "--tiles", TILES, *tools.F16, "-o", package, "--json"
    )
    tools.call(tools.IPU, "report", package, "-o", report)
    return json.loads(printed), report


@pytest.fixture(scope="module")
def chromium():
    with browser.chromium() as running:
        yield running


@pytest.fixture
def blank(chromium):
    """Fails the test on any error in a script, and any request but for the page itself."""
    page, errors, requests = browser.new_page(chromium), [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    page.on("request", lambda request: requests.append(request.url))
    yield page
    page.close()
    assert (errors, len(requests)) == ([], 1)


@pytest.fixture
def page(blank, compiled):
    browser.load(blank, compiled[1])
    return blank


def point(page, section, across, down):
    """Shares of a section's canvas, as a place in the window."""
    canvas = page.locator(f"{section} canvas")
    canvas.scroll_into_view_if_needed()
    box = canvas.bounding_box()
    return box["x"] + across * box["width"], box["y"] + down * box["height"]


def tips_down(page, section, across):
    """The tips that a pointer meets on its way down a canvas, each as its lines."""
    (x, top), (_, bottom) = (point(page, section, across, down) for down in (0.03, 0.9))
    for y in np.linspace(top, bottom, 40):
        page.mouse.move(x, y)
        yield page.locator("#tip div").all_text_contents()


def shown(page):
    return [int(end) for end in page.get_attribute("#timeline canvas", "data-shown").split("..")]


def refused(page, model, *options):
    report = model.with_name("refused.html")
    command = [tools.IPU, "report", model, "-o", report, "--json", *options]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 3
    browser.load(page, report)
    return json.loads(done.stdout)["memory"]


def test_the_summary_has_the_compilers_figures_and_the_roofline(page, compiled):
    figures, roofline = compiled[0], 2 * 256 * 128 * 512 / (64 * TILES)
    cycles, distance, _, peak = page.locator(".card b").all_text_contents()
    assert cycles == f"{figures['cycles']:,}"
    assert distance == f"{figures['cycles'] / roofline:.2f}\N{MULTIPLICATION SIGN}"
    assert peak == f"{figures['peak_bytes']['all']:,} bytes"


def test_the_timeline_zooms_moves_and_opens_a_tile(page, compiled):
    cycles = compiled[0]["cycles"]
    assert shown(page) == [0, cycles]
    x, y = point(page, "#timeline", 0.5, 0.9)
    page.mouse.move(x, y)
    assert f"tile {TILES - 1}: " in page.inner_text("#tip")
    page.mouse.wheel(0, -200)
    page.wait_for_selector("#timeline canvas:not([data-shown^='0..'])")
    start, end = shown(page)
    assert 0 < start < end < cycles
    page.mouse.down()
    page.mouse.move(x - 100, y)
    page.mouse.up()
    assert shown(page)[0] > start
    page.mouse.click(x, y)
    assert page.input_value("#tile-number") == str(TILES - 1)
    page.click("#timeline button:text('all')")
    assert shown(page) == [0, cycles]


def test_the_timeline_draws_the_colour_of_what_it_names(page):
    x, y = point(page, "#timeline", 0.35, 0.1)
    page.mouse.move(x, y)
    kernel = page.inner_text("#tip div").strip("()")
    swatch = page.locator("#timeline .legend span", has_text=re.compile(f"^{kernel}$")).locator("i")
    drawn = page.locator("#timeline canvas").evaluate(
        "it => it.getContext('2d')"
        ".getImageData(0.35 * it.width, 0.1 * it.height, 1, 1).data.join(', ')"
    )
    assert swatch.evaluate("it => it.style.background") == f"rgb({drawn.removesuffix(', 255')})"


def test_a_click_on_the_heat_map_opens_a_tile_whose_buffers_are_named_on_hover(page):
    page.mouse.click(*point(page, "#heat", 0.6, 0.4))
    assert page.input_value("#tile-number") == "6"
    tips = list(tips_down(page, "#tile", 0.3))
    assert MARKUP in [tip[0] for tip in tips]
    assert any(re.search(r"bank \d+, interleaved", line) for tip in tips for line in tip)


def test_names_stay_text(page):
    assert page.title() == "<b>model.ipu"
    assert page.locator("img, h1 b").count() == 0
    page.fill("#ops input", "ONERROR")
    [row] = page.locator("#ops tbody tr:visible").all()
    assert row.locator("td").first.text_content() == MARKUP


def test_the_ops_have_their_plans_and_sort_and_lead_to_the_timeline(page, compiled):
    page.click("#ops th:text-is('cycles')")
    headings = page.locator("#ops th").all_text_contents()
    rows = page.locator("#ops tbody tr").all()
    ops = [dict(zip(headings, row.locator("td").all_text_contents(), strict=True)) for row in rows]
    cycles = [int(op["cycles"].replace(",", "")) for op in ops]
    assert (cycles, sum(cycles)) == (sorted(cycles, reverse=True), compiled[0]["cycles"])
    [fc2] = [op for op in ops if op["op"] == "fc2"]
    assert (fc2["precision"], fc2["layout"][:6]) == ("f16", "grid [")
    assert np.prod([int(parts) for parts in re.findall(r"\d+", fc2["grid"])]) == int(fc2["tiles"])
    page.click("#ops td:text-is('fc2')")
    assert shown(page)[0] > 0


@pytest.mark.parametrize(
    "options", [["--tiles=7", "--budget=40k"], ["--tiles=1"], ["--tiles=1", "--precision=f32"]]
)
def test_a_model_that_does_not_fit_opens_at_the_failing_tile_and_step(blank, model, options):
    failure = refused(blank, model, *options)
    assert failure["summary"] in blank.inner_text("#cause")
    assert blank.input_value("#tile-number") == str(failure["tile"] or 0)
    assert blank.text_content("#step-name").endswith(failure["op"])
    live = sum(buffer["size"] for buffer in failure["buffers"])
    assert blank.inner_text("#tile-facts").startswith(f"{live:,} bytes at step")
    assert blank.locator("img").count() == 0
