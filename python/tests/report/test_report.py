"""A package's report, by mouse, in headless Chromium."""

import html
import re

import numpy as np
import pytest
from reading import MARKUP, TILES, number, point, rows, shown, tips_down

from harness import tools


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
    swatch = page.locator("#timeline .legend > *", has_text=re.compile(f"^{kernel}$")).locator("i")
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
    row.click()
    assert MARKUP in page.inner_text("#selection")
    assert page.locator("img").count() == 0


def test_the_ops_have_their_plans_and_sort_and_lead_to_the_timeline(page, compiled):
    page.click("#ops th:has-text('critical path')")
    ops = rows(page, "#ops")
    cycles = [number(op["critical path cycles"]) for op in ops]
    assert (cycles, sum(cycles)) == (sorted(cycles, reverse=True), compiled[0]["cycles"])
    [fc2] = [op for op in ops if op["op"] == "fc2"]
    assert (fc2["precision"], fc2["layout"][:6]) == ("f16", "grid [")
    assert np.prod([int(parts) for parts in re.findall(r"\d+", fc2["grid"])]) == int(fc2["tiles"])
    page.click("#ops td:text-is('fc2')")
    assert shown(page)[0] > 0


@pytest.mark.parametrize("table", ["#ops", "#kernels"])
def test_a_table_gives_each_rows_share_of_the_run(page, compiled, table):
    found = rows(page, table)
    for row in found:
        share = number(row["critical path cycles"]) / compiled[0]["cycles"]
        assert row["share of the run"] == f"{share:.1%}"
    assert sum(number(row["share of the run"]) for row in found) == pytest.approx(100, abs=0.5)


def test_a_click_on_a_kernel_shows_its_assembly_with_each_loops_cycles(page, model):
    [kernel] = [row for row in rows(page, "#kernels") if "gelu" in row["definition"]]
    name = kernel["kernel"]
    page.click(f"#kernels td:text-is('{name}')")
    assert page.inner_text("#assembly h2") == f"Assembly of {name}"
    assert f"takes {kernel['max cycles']} simulated cycles" in page.inner_text("#assembly .note")
    assert f"{name}.worker0:" in page.inner_text("#listing")

    emitted = tools.call(tools.IPU, "compile", model, "--tiles", TILES, *tools.F16, "--emit=asm")
    notes = re.findall(rf"\.L{name}\.worker0\S* // loop: (\d+) bundles, (\d+) turns", emitted)
    [(bundles, turns)] = notes
    loops = rows(page, "#loops")
    [inner] = [loop for loop in loops if loop["a trip cycles"] == f"{6 * int(turns):,}"][-1:]
    assert number(inner["in all cycles"]) == 6 * int(turns) * number(inner["trips"])
    assert number(inner["share of the call"]) > 50
    assert page.locator("#listing .within").count() == int(bundles)
    assert page.locator("#listing .loop").count() == len(loops)
    assert f"{inner['a trip cycles']} cycles a trip" in page.inner_text("#listing")

    page.click("#kernels td:text-is('(exchange)')")
    assert page.is_hidden("#assembly")
    page.click("#timeline .legend button:text-is('amp_f16')")
    assert {loop["thread"] for loop in rows(page, "#loops")} == {"supervisor", "worker"}


@pytest.mark.parametrize("sandbox", ["", 'sandbox="allow-scripts"'])
def test_it_works_in_a_frame_as_in_a_notebook(blank, compiled, tmp_path, sandbox):
    notebook, source = tmp_path / "notebook.html", html.escape(compiled[1].read_text())
    frame = f'<iframe {sandbox} width="900" height="600" srcdoc="{source}"></iframe>'
    notebook.write_text(f'<!doctype html><meta charset="utf-8">{frame}')
    blank.goto(notebook.as_uri())
    report = blank.frame_locator("iframe")
    report.locator("#kernels td:text-is('amp_f16')").click()
    assert "runall" in report.locator("#listing").inner_text()
    blank.keyboard.press("Escape")
    assert report.locator("#assembly").is_hidden()
