"""The layers of a model whose like layers have become a loop."""

import pytest
from reading import number, reported, rows, shown

from harness import tools

OPTIONS = ("--tiles=4", "--precision=f32")


def package_of(model):
    package = model.with_suffix(".ipu")
    tools.call(tools.IPU, "compile", model, *OPTIONS, "-o", package)
    return package


def marked(page):
    return page.locator("#layers button").all_text_contents()


@pytest.mark.parametrize("source", ["model", "model with unnamed weights", "package"])
def test_a_layer_is_marked_and_found_by_its_name(blank, layered, source):
    model = layered(weight="{1}{0}") if "unnamed" in source else layered()
    reported(blank, *([package_of(model)] if source == "package" else [model, *OPTIONS]))
    assert marked(blank) == [f"layer.{at}" for at in range(5)]
    whole = rows(blank, "#ops")
    assert any(number(op["trips"]) > 3 for op in whole)

    cycles = []
    for layer in (0, 1, 2, 4, 3):
        blank.fill("#ops input", f"layer.{layer}")
        ops = rows(blank, "#ops")
        assert {f"/encoder/layer.{layer}/{part}" for part in ("up", "down")} <= {
            op["op"] for op in ops
        }
        assert {(op["layer"], op["trips"]) for op in ops} == {(f"layer.{layer}", "1")}
        cycles += [number(op["critical path cycles"]) for op in ops]
    assert sum(cycles) == sum(number(op["critical path cycles"]) for op in whole if op["layer"])

    span = shown(blank)[1]
    blank.click("#ops td:text-is('/encoder/layer.3/up')")
    assert "op /encoder/layer.3/up: " in blank.inner_text("#selection")
    assert 0.6 < sum(shown(blank)) / 2 / span < 0.8
    assert "layer.3" in marked(blank)
    assert "layer.0" not in marked(blank)


def test_a_marked_layer_can_be_selected_by_keyboard(blank, layered):
    reported(blank, layered(), *OPTIONS)
    span = shown(blank)[1]
    blank.focus("#layers button[tabindex='0']")
    for key in ("ArrowRight", "ArrowRight", "Enter"):
        blank.keyboard.press(key)
    label = blank.inner_text("#selected").split()
    assert (label[0], number(label[4])) == ("layer.2:", pytest.approx(20, abs=1))
    assert 0.4 < sum(shown(blank)) / 2 / span < 0.6
    blank.keyboard.press("Escape")
    assert shown(blank) == [0, span]
    assert blank.inner_text(":focus") == "layer.2"


@pytest.mark.parametrize(
    ("op", "weight", "layer"),
    [
        ("node_{1}_{0}", "h.{}.{}.weight", "h.3"),
        ("/block{}/{}", "block{}/{}", "block3"),
        ("node_{1}_{0}", "{1}{0}", "trip 3"),
    ],
)
def test_other_ways_of_naming_give_layers_too(blank, layered, op, weight, layer):
    reported(blank, package_of(layered(op, weight)))
    assert layer in marked(blank)
    blank.fill("#ops input", layer)
    ops = rows(blank, "#ops")
    assert {op["layer"] for op in ops} == {layer}
    assert sum(number(op["share of the run"]) for op in ops) == pytest.approx(20, abs=1)
