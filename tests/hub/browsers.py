"""Chromium, able to reach only this host."""

import contextlib
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from harness import PATIENCE_SECONDS
from tokens import secret_of

expect.set_options(timeout=1000 * PATIENCE_SECONDS)


@contextlib.contextmanager
def chromium():
    program = shutil.which("chromium") or pytest.skip("needs Chromium")
    flags = [
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=flags)


class Tab:
    """A tab on a server's pages. `faults` gathers all that no page should cause."""

    def __init__(self, browser, hub, **options):
        self.url = hub.hub_url
        self.page = browser.new_page(**options)
        self.page.set_default_timeout(1000 * PATIENCE_SECONDS)
        self.faults = []
        self.page.on("pageerror", lambda error: self.faults.append(str(error)))
        self.page.on("dialog", lambda dialog: self.faults.append(dialog.message))
        self.page.on("console", self._on_message)
        self.page.on("request", self._on_request)

    def _on_message(self, message):
        # A page shows a call's failure itself.
        if not message.text.startswith("Failed to load resource"):
            self.faults.append(message.text)

    def _on_request(self, request):
        if not request.url.removeprefix("blob:").startswith(self.url):
            self.faults.append(f"fetched {request.url}")

    def open(self, route=""):
        self.page.goto("about:blank")
        self.page.goto(f"{self.url}/#/{route}")
        return self.settled()

    def settled(self):
        expect(self.page.locator("main > *").first).to_be_attached()
        expect(self.page.locator(".loading")).to_have_count(0)
        return self.page.locator("main")

    def sign_in(self, name):
        self.open()
        self.page.get_by_label("Token").fill(secret_of(name))
        self.page.keyboard.press("Enter")
        expect(self.button("Sign out")).to_be_visible()
        return self

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def link(self, name):
        return self.page.get_by_role("link", name=name, exact=True)

    def fact(self, name):
        return self.page.locator(f"dt:text-is('{name}') + dd")
