"""Reads a report as its user would."""

import json
import subprocess

import numpy as np

from harness import browser, tools

MARKUP = '</script><img src=x onerror="document.title=1"><!-- &amp; /*DATA*/'
TILES = 16

_TABLE = """table => {
  const words = (cell) => cell.innerText.trim().split(/\\s+/).join(" ");
  const headings = [...table.tHead.rows[0].cells].map(words);
  const named = (row) => [...row.cells].map((cell, at) => [headings[at], cell.textContent]);
  return [...table.tBodies[0].rows].map((row) => Object.fromEntries(named(row)));
}"""

# From a copy, since Chromium warns of a canvas that is read twice.
_PIXELS = """(canvas, colour) => {
  const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
  copy.drawImage(canvas, 0, 0);
  const { data } = copy.getImageData(0, 0, canvas.width, canvas.height);
  const has = (pixel) => colour.every((value, at) => data[4 * pixel + at] === value);
  const pixels = Array.from({ length: data.length / 4 }, (_, pixel) => pixel).filter(has);
  return pixels.map((pixel) => [pixel % canvas.width, Math.floor(pixel / canvas.width)]);
}"""


def number(text):
    return float(text.replace(",", "").removesuffix("%"))


def rows(page, section):
    """Each by its headings, with their units."""
    return page.locator(f"{section} table").evaluate(_TABLE)


def pixels(page, canvas, colour):
    """The x and y of those that have a colour such as `#102030`."""
    found = page.locator(canvas).evaluate(_PIXELS, list(bytes.fromhex(colour[1:])))
    return np.array(found).reshape(-1, 2)


def point(page, section, across, down):
    """Shares of a section's picture, as a place in the window."""
    canvas = page.locator(f"{section} canvas[tabindex]")
    canvas.scroll_into_view_if_needed()
    box = canvas.bounding_box()
    return box["x"] + across * box["width"], box["y"] + down * box["height"]


def tip(page):
    return page.locator("#tip:visible div").all_text_contents()


def tips_down(page, section, across):
    """The tips that a pointer meets on its way down a canvas, each as its lines."""
    (x, top), (_, bottom) = (point(page, section, across, down) for down in (0.03, 0.9))
    for y in np.linspace(top, bottom, 40):
        page.mouse.move(x, y)
        yield tip(page)


def shown(page):
    return [int(end) for end in page.get_attribute("#timeline canvas", "data-shown").split("..")]


def reported(page, model, *options):
    report = model.with_name("reported.html")
    tools.call(tools.IPU, "report", model, "-o", report, *options)
    browser.load(page, report)


def refused(page, model, *options):
    """Opens the report of a model that does not fit, and gives the error's figures."""
    report = model.with_name("refused.html")
    command = [tools.IPU, "report", model, "-o", report, "--json", *options]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 3
    browser.load(page, report)
    return json.loads(done.stdout)["memory"]
