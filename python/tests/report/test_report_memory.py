"""A report's views of memory, and its pages for a model that does not fit."""

import re
from collections import Counter

import pytest
from reading import number, pixels, point, refused, reported, rows, tips_down

from harness import models
from op_cases import normal

ALARM, INK, NO_ROOM, SUPPORT = "#c5221f", "#1c2430", "#f0655b", "#b4bcc9"


def go_to_step(page, step):
    page.locator("#step").fill(str(step))


def sizes(buffers):
    return [number(buffer["size bytes"]) for buffer in buffers]


def check_failure(page, failure):
    """The page opens at the message's tile and step, and has its buffers there."""
    step, buffers = failure["step"], rows(page, "#buffers")
    assert failure["summary"] in page.inner_text("#cause")
    assert page.input_value("#tile-number") == str(failure["tile"] or 0)
    assert re.fullmatch(
        rf"step {step}( of trip 0)?: .*{re.escape(failure['op'])}", page.text_content("#step-name")
    )
    live = [buffer["size"] for buffer in failure["buffers"]]
    assert page.inner_text("#tile-facts").startswith(f"{sum(live):,} bytes at step {step}")
    assert sizes(buffers) == live

    left_out = failure["left_out"]
    assert failure["map"][-1].endswith(f"({sum(it['size'] for it in left_out)} bytes)")
    marked = [buffer for buffer in buffers if buffer["role"].endswith("no room")]
    assert sizes(marked) == [it["size"] for it in left_out]
    assert f"{left_out[0]['name']}: {left_out[0]['size']:,} bytes" in page.inner_text("#left-out")
    assert len(pixels(page, "#tile .plot", NO_ROOM)) > 100
    assert page.locator("img").count() == 0


def test_a_budget_is_drawn_with_what_is_over_it(blank, model):
    failure = refused(blank, model, "--tiles=7", "--budget=150k")
    check_failure(blank, failure)
    over = f"{failure['bytes_short']:,} over the budget of 153,600"
    assert over in blank.inner_text("#tile-facts")
    assert "tiles over the budget" in blank.inner_text("#over")

    [(line, length)] = Counter(pixels(blank, "#load", INK)[:, 1]).most_common(1)
    assert length > 500
    top, bottom = pixels(blank, "#load", ALARM)[:, 1].min(), 83
    assert pixels(blank, "#load", ALARM)[:, 1].max() <= line
    peak = 153_600 + failure["bytes_short"]
    assert (bottom - line) / (bottom - top) == pytest.approx(153_600 / peak, abs=0.03)

    go_to_step(blank, 0)
    blank.click("#failure button")
    check_failure(blank, failure)


def test_a_failure_in_a_loop_has_the_step_number_of_its_message(blank, layered):
    failure = refused(blank, layered(), "--tiles=4", "--budget=150k")
    check_failure(blank, failure)
    assert "of trip 0" in blank.inner_text("#step-name")


def test_what_overflows_a_tile_lies_past_the_end_of_memory(blank, model):
    whole = "--pin=gelu=grid 1x1"  # In pieces, the hidden tensor would fit.
    check_failure(blank, refused(blank, model, "--tiles=1", "--precision=f16", whole))
    marked = [it for it in rows(blank, "#buffers") if it["role"].endswith("no room")]
    assert all(int(it["address"], 16) + number(it["size bytes"]) > 0xE7BB0 for it in marked)
    blank.click("#kernels td:text-is('amp_f16')")
    assert "cycles a trip" in blank.inner_text("#listing")


def test_with_no_plan_the_buffers_concerned_are_shown(blank, model):
    failure = refused(blank, model, "--tiles=1", "--precision=f32")
    assert failure["tile"] is None
    check_failure(blank, failure)
    assert "No plan" in blank.inner_text("#shown")
    assert blank.is_hidden("#timeline")


def test_a_model_that_fits_has_nothing_marked(blank, model):
    reported(blank, model, "--tiles=16", "--budget=200k")
    assert "of the budget of 204,800" in blank.inner_text("#tile-facts")
    assert len(pixels(blank, "#load", ALARM)) == len(pixels(blank, "#tile .plot", NO_ROOM)) == 0
    assert blank.is_hidden("#failure")


def test_squeezing_keeps_code_and_exchange_programs_to_scale(blank, tmp_path):
    built = models.build(20, "y = MatMul(x, w)", {"x": normal(16, 32)}, {"w": normal(32, 32)})
    reported(blank, models.save(built, tmp_path), "--tiles=4")
    assert blank.is_checked("#squeeze")
    buffers = rows(blank, "#buffers")
    assert buffers[0]["role"] == "support"
    share = sum(sizes(it for it in buffers if it["role"] == "support")) / sum(sizes(buffers))
    assert share > 0.6
    # Gaps and the buffers of other steps take some of the height.
    assert len(set(pixels(blank, "#tile .plot", SUPPORT)[:, 1])) > 0.7 * share * 292
    blank.uncheck("#squeeze")
    assert len(set(pixels(blank, "#tile .plot", SUPPORT)[:, 1])) < 20


def test_the_live_buffers_of_each_step_are_listed_largest_first(page):
    lists = set()
    for step in range(int(page.get_attribute("#step", "max")) + 1):
        go_to_step(page, step)
        live = sizes(rows(page, "#buffers"))
        assert live == sorted(live, reverse=True)
        assert page.inner_text("#tile-facts").startswith(f"{sum(live):,.0f} bytes at step {step}")
        assert page.inner_text("#buffers h2").endswith(f"at step {step}")
        lists.add(tuple(live))
    assert len(lists) > 3


def test_a_tip_names_only_a_buffer_that_is_live(page):
    """Just inside a step, a buffer of the step beside it is under two pixels away."""
    page.select_option("#axis", "steps")
    steps, named = int(page.get_attribute("#step", "max")) + 1, 0
    width = page.locator("#tile .plot").bounding_box()["width"]
    for step in range(1, steps, 2):
        across = (62 + (width - 66) * step / steps + 1.4) / width
        page.mouse.click(*point(page, "#tile", across, 0.5))
        live = {(it["buffer"], it["address"]) for it in rows(page, "#buffers")}
        for lines in tips_down(page, "#tile", across):
            assert lines[-1].startswith(f"step {step}:")
            if lines[0] != "free":
                assert (lines[0], lines[1].split()[-1]) in live
                named += 1
    assert named > 20
