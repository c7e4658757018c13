"""The real `keiyaku web`, and Debian's Chromium to look at it.

with serve(project) as site:
    page = open_page(site)             # A fixture. The page is at the inbox.
    page.goto(site.url("kei/x"))
    resize(page, PHONE)
"""

import os
import shutil
import signal
import subprocess
from contextlib import contextmanager
from http.client import HTTPConnection
from urllib.parse import urlencode, urlsplit

import pytest

LAPTOP = {"width": 1280, "height": 800}
PHONE = {"width": 390, "height": 844}
OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"
# A page that scrolls sideways says so on its console, which fails the test.
WATCH_WIDTH = f"""addEventListener("load", () => {{
    if ({OVERFLOW} > 0) console.error(`${{location.pathname}} scrolls sideways`);
}})"""


class Site:
    """A running server. `get` and `post` speak to it as a browser that has followed the link."""

    def __init__(self, process, link):
        self.process = process
        self.link = link
        parts = urlsplit(link)
        self.port = parts.port
        self.origin = f"http://{parts.netloc}"
        entry = self.request("GET", f"/?{parts.query}")
        self.prefix = entry.headers["Location"]
        self.cookie = entry.headers["Set-Cookie"].partition(";")[0]

    def url(self, path=""):
        return self.origin + self.prefix + path.lstrip("/")

    def request(self, method, path, body=None, **headers):
        """One bare request. The response has `status`, `headers` and `text`."""
        connection = HTTPConnection("127.0.0.1", self.port, timeout=60)
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request(method, path, body, named)
        response = connection.getresponse()
        response.text = response.read().decode()
        connection.close()
        return response

    def get(self, path=""):
        return self.request("GET", self.prefix + path.lstrip("/"), Cookie=self.cookie)

    def post(self, path, /, **fields):
        return self.request(
            "POST",
            self.prefix + path.lstrip("/"),
            urlencode(fields, doseq=True),
            Cookie=self.cookie,
            Origin=self.origin,
            Content_Type="application/x-www-form-urlencoded",
        )


@contextmanager
def serve(project, env=None):
    process = project.start("web", "--no-open", env=env)
    try:
        link = process.stdout.readline().strip()
        assert link, process.stderr.read()
        yield Site(process, link)
    finally:
        process.send_signal(signal.SIGINT)
        try:
            process.wait(20)
        except subprocess.TimeoutExpired:
            process.kill()
            raise
        finally:
            process.stdout.close()
            process.stderr.close()


def assert_fits(page):
    assert page.evaluate(OVERFLOW) <= 0, f"{page.url} scrolls sideways"


def resize(page, size):
    assert_fits(page)
    page.set_viewport_size(size)
    assert_fits(page)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    """It ends with its module: while Playwright is open, no other test could run an event loop."""
    from playwright.sync_api import expect, sync_playwright  # Most test processes never need it.

    expect.set_options(timeout=30_000)  # The machine may be busy.
    program = shutil.which("chromium")
    if not program:
        pytest.skip("chromium is not installed")
    environment = {"PATH": os.defpath, "HOME": str(tmp_path_factory.mktemp("chromium"))}
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program, env=environment)
        yield chromium
        chromium.close()


@pytest.fixture
def open_page(browser):
    """`open_page(site, size)`. A test that expects an error takes it out of `page.problems`."""
    pages = []

    def open_page(site, size=LAPTOP, **options):
        page = browser.new_context(viewport=size, **options).new_page()
        page.problems = []

        def note(message):
            # The server may end before its page does.
            lost_stream = "/events?" in message.location["url"] or "ERR_CONNECTION" in message.text
            if message.type == "error" and not lost_stream:
                page.problems.append(f"{message.text} ({message.location['url']})")

        page.on("console", note)
        page.on("pageerror", lambda error: page.problems.append(str(error)))
        page.add_init_script(WATCH_WIDTH)
        pages.append(page)
        page.goto(site.link)
        return page

    yield open_page
    try:
        for page in pages:
            if not page.is_closed():
                assert_fits(page)
            assert page.problems == []
    finally:
        for page in pages:
            page.context.close()
