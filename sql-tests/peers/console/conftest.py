import shutil
from collections.abc import Iterator
from pathlib import Path

import pytest
from playwright.sync_api import Browser, ConsoleMessage, Page, expect, sync_playwright

from console.client import Client, admin_of
from lakebench.server import Server

PATIENCE_MS = 30_000
LOOPBACK_ONLY = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture(scope="module")
def server(binary: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Server]:
    home, files = tmp_path_factory.mktemp("server"), tmp_path_factory.mktemp("files")
    with Server(binary, home, files, ["--demo", "--http-name", "lake.test"]) as demo:
        yield demo


@pytest.fixture
def admin(server: Server) -> Client:
    return admin_of(server)


# Playwright's event loop must be gone before other modules' tests start their own.
@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    program = shutil.which("chromium")
    assert program, "chromium was not found; install it"
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=LOOPBACK_ONLY)


@pytest.fixture
def page(browser: Browser) -> Iterator[Page]:
    """Fails its test if a script throws or the content security policy blocks anything."""
    faults: list[str] = []

    def note(message: ConsoleMessage) -> None:
        if message.type == "error" and "the server responded with a status of 4" not in message.text:
            faults.append(message.text)

    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        context.set_default_timeout(PATIENCE_MS)
        opened = context.new_page()
        opened.on("console", note)
        opened.on("pageerror", lambda error: faults.append(error.stack or error.message))
        yield opened
        assert not faults
