"""A report with no mouse, its selection, and the browser's Back."""

import pytest
from reading import TILES, number, reported, rows, shown, tip

from harness import models
from op_cases import normal


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def tab_to(page, selector):
    for _ in range(60):
        press(page, "Tab")
        if page.locator(f"{selector}:focus").count():
            return
    pytest.fail(f"Tab never comes to {selector}")


def test_the_timeline_is_explored_zoomed_and_opened(page, compiled):
    tab_to(page, "#timeline canvas")
    press(page, "Shift+ArrowDown", "ArrowUp", "Home")
    first = tip(page)
    assert first[2].startswith("tile 9: ")
    press(page, "ArrowRight")
    assert tip(page) != first
    press(page, "ArrowLeft")
    assert tip(page) == first
    press(page, "End", "+", "+")
    start, end = shown(page)
    assert start > compiled[0]["cycles"] / 2
    assert end - start == pytest.approx(compiled[0]["cycles"] / 4, abs=1)
    op = tip(page)[1]
    press(page, "Enter", "0")
    assert page.input_value("#tile-number") == "9"
    assert page.text_content("#step-name").endswith(op)
    assert shown(page) == [0, compiled[0]["cycles"]]
    press(page, "Escape")
    assert tip(page) == []


def test_a_run_of_no_cycles_has_only_waiting(blank, tmp_path):
    built = models.build(20, "y = Identity(x)", {"x": normal(4, 4)})
    reported(blank, models.save(built, tmp_path), "--tiles=4")
    tab_to(blank, "#timeline canvas")
    press(blank, "End", "Enter")
    assert tip(blank)[0] == "waiting"


def test_tiles_steps_and_buffers_are_gone_through(page):
    tab_to(page, "#heat canvas")
    press(page, "Home", "ArrowDown", "ArrowRight")
    assert (page.input_value("#tile-number"), tip(page)[0]) == ("5", "tile 5")
    press(page, "End")
    assert page.input_value("#tile-number") == str(TILES - 1)

    tab_to(page, "#tile .plot")
    press(page, "Home", "ArrowRight", "ArrowRight")
    assert page.inner_text("#step-name").startswith("step 2:")
    live, met = rows(page, "#buffers"), []
    for _ in live:
        met.append(tip(page)[0])
        press(page, "ArrowUp")
    assert met == [it["buffer"] for it in sorted(live, key=lambda it: int(it["address"], 16))]

    tab_to(page, "#buffers tr")
    press(page, "ArrowDown", "Enter")
    assert (
        page.inner_text("#selected") == f"buffer {live[1]['buffer']}: {live[1]['size bytes']} bytes"
    )


def test_a_table_is_filtered_sorted_and_chosen_from(page, compiled):
    tab_to(page, "#ops input")
    page.keyboard.type("fc2")
    assert [op["op"] for op in rows(page, "#ops")] == ["fc2"]
    press(page, "Escape", "Tab", "ArrowRight", "Enter")
    ops = rows(page, "#ops")
    shares = [number(op["share of the run"]) for op in ops]
    assert len(ops) > 1
    assert shares == sorted(shares, reverse=True)

    press(page, "Tab", "End", "Space")
    op, cycles, share = (ops[-1][key] for key in ("op", "critical path cycles", "share of the run"))
    assert page.inner_text("#selected") == f"op {op}: {cycles} simulated cycles, {share} of the run"
    assert shown(page) != [0, compiled[0]["cycles"]]
    press(page, "Escape")
    assert page.is_hidden("#selection")
    assert page.locator(".chosen").count() == 0
    assert shown(page) == [0, compiled[0]["cycles"]]


def test_a_kernels_assembly_opens_and_escape_leads_back_to_its_row(page):
    tab_to(page, "#kernels tr")
    press(page, "Enter")
    name = rows(page, "#kernels")[0]["kernel"]
    assert page.inner_text("#selected").startswith(f"kernel {name}: ")
    tab_to(page, "#loops tr")
    press(page, "End", "Enter")
    loop = rows(page, "#loops")[-1]["loop"].split(",")[0]
    assert page.inner_text("#listing .loop:has(+ .within)").startswith(f"// loop {loop}")
    press(page, "Escape")
    assert page.is_hidden("#assembly")
    assert page.inner_text("#kernels tr:focus td") == name


def test_after_back_the_controls_agree_with_what_is_shown(page):
    def state():
        values = "all => all.map((it) => [it.value, it.checked])"
        return page.locator("input, select").evaluate_all(values), page.inner_text("body")

    fresh = state()
    for section in ("#ops", "#kernels", "#buffers"):
        page.fill(f"{section} input", "co")
    page.check("#show-critical")
    page.select_option("#axis", "steps")
    page.fill("#step", "1")
    used = state()
    page.goto("about:blank")
    page.go_back()
    page.wait_for_selector("body[data-ready]")
    # The browser may have kept the whole page, or have loaded it again.
    assert state() in (fresh, used)
