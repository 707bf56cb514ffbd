"""A real Chromium, and a real server for it to look at."""

import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

MARKUP = "<img src=x onerror=alert(1)>"
DROP = """async ([name, content]) => {
    const dataTransfer = new DataTransfer();
    const bytes = Uint8Array.from(atob(content), (c) => c.charCodeAt(0));
    dataTransfer.items.add(new File([bytes], name));
    document.dispatchEvent(new DragEvent("drop", { dataTransfer }));
}"""
_FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    *("--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"),
]


@contextmanager
def page_in_chromium(*flags):
    """Fails if the page has a script error, or asks for anything that is not local."""
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=[*_FLAGS, *flags])
        page, errors, asked = browser.new_page(), [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: asked.append(request.url))
        yield page
        browser.close()
    assert not errors
    assert all(url.startswith(("http://127.0.0.1:", "file:", "data:")) for url in asked)


def fits_a_phone(page):
    page.set_viewport_size({"width": 380, "height": 800})
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@contextmanager
def served(*arguments):
    command = [sys.executable, "-m", "earmark", "serve", "--port", "0", *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield next(found[0] for line in server.stderr if (found := re.search(r"http\S+", line)))
        finally:
            server.kill()
