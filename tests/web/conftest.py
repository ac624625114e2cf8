import os
import shutil

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from tests.web.serving import serving

# The first job may have to compile the certifier, or C's library.
WAIT_MILLISECONDS = 1000 * int(os.environ.get("BUTFOR_WAIT_SECONDS", "180"))


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("workspace")) as running:
        yield running


@pytest.fixture(scope="package")
def browser():
    path = os.environ.get("BUTFOR_CHROMIUM") or next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    if path is None:
        reason = "needs Chromium on PATH, or its path in BUTFOR_CHROMIUM"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture(scope="package")
def context(browser):
    return browser.new_context(viewport={"width": 1280, "height": 800}, reduced_motion="reduce")


@pytest.fixture
def page(context, server):
    """The app's first page, at a laptop's width. A script error or a request elsewhere fails."""
    page, faults = context.new_page(), []
    origin = server.url.partition("?")[0]
    page.on("pageerror", faults.append)
    page.on("request", lambda sent: sent.url.startswith(origin) or faults.append(sent.url))
    page.set_default_timeout(WAIT_MILLISECONDS)
    expect.set_options(timeout=WAIT_MILLISECONDS)
    page.goto(server.url)
    yield page
    page.close()
    assert not faults


@pytest.fixture
def look(page):
    """Check the screen: axe finds no fault, and it fits a laptop and a phone.

    With BUTFOR_SCREENSHOTS set to a folder, each screen is saved there, and axe also checks
    those that it is otherwise spared, as it is slow.
    """

    def check(name, audited=True):
        found = (
            Axe().run(page).response["violations"]
            if audited or os.environ.get("BUTFOR_SCREENSHOTS")
            else []
        )
        for width in (390, 1280):
            page.set_viewport_size({"width": width, "height": 800})
            if folder := os.environ.get("BUTFOR_SCREENSHOTS"):
                page.screenshot(path=f"{folder}/{name}-{width}.png", full_page=True)
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert [(fault["id"], fault["nodes"][0]["html"]) for fault in found] == []

    return check
