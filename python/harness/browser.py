"""Opens a report in headless Chromium."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, Page, sync_playwright

_NAMES = ("chromium", "chromium-browser", "google-chrome")


@contextmanager
def chromium() -> Iterator[Browser]:
    path = next(filter(None, map(shutil.which, _NAMES)), None)
    if path is None:
        raise FileNotFoundError(f"install Chromium: none of {_NAMES} is on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path,
            args=["--disable-gpu", "--disable-quic"],
            # It does not start as root with its sandbox.
            chromium_sandbox=os.geteuid() != 0,
        )


def new_page(browser: Browser) -> Page:
    return browser.new_page(viewport={"width": 1400, "height": 1000}, offline=True)


def load(page: Page, report: Path) -> None:
    page.goto(report.as_uri())
    page.wait_for_selector("body[data-ready]")
