"""Drives Apache Superset in headless Chromium: adds the database, lists the gold tables, and draws the energy
scenario's stacked chart. Everything listens on loopback, and the browser can reach nothing else.
"""

import argparse
import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlencode

from playwright.sync_api import Page, expect, sync_playwright
from psycopg.conninfo import conninfo_to_dict

from installed import SUPERSET
from lakebench.postgres import free_port
from lakebench.server import Server
from shared import SHARED

PATIENCE_SECONDS = 120
DISPLAY_NAME = "Lakewire"
YEARS = list(range(1965, 2022))
CHART = {
    "viz_type": "echarts_timeseries_bar",
    "x_axis": "Year",
    "groupby": ["EnergyType"],
    "metrics": [
        {"expressionType": "SIMPLE", "aggregate": "SUM", "column": {"column_name": "Value"}, "label": "TWh"}
    ],
    "stack": "Stack",
    "row_limit": 10000,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="sql-tests/peers/superset/run", description=__doc__)
    target = parser.add_mutually_exclusive_group(required=True)
    target.add_argument("--binary", type=Path, help="start this Lakewire, and run the scenario on it")
    target.add_argument("--url", help="use a running server that has the scenario's tables")
    parser.add_argument("screenshot", type=Path, help="where to save the chart, or the page that failed")
    args = parser.parse_args()

    with ExitStack() as cleanup:
        home = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="lakewire-superset-")))
        url = args.url or cleanup.enter_context(lakewire(args.binary.resolve(), home / "lakewire"))
        password = secrets.token_hex(12)
        address = cleanup.enter_context(superset(home, password))
        page = cleanup.enter_context(browser(address))
        cleanup.callback(page.screenshot, path=args.screenshot)
        log_in(page, password)
        add_database(page, url)
        list_tables(page, "gold")
        expect(page.get_by_text("energy_by_year", exact=True).last).to_be_visible()
        draw_chart(page, add_dataset(page, "silver", "energy"))
    print(f"the chart is in {args.screenshot}")


@contextmanager
def lakewire(binary: Path, home: Path) -> Iterator[str]:
    with Server(binary, home, SHARED / "data" / "scenarios") as server:
        with server.connect() as db:
            db.execute((SHARED / "scenarios" / "energy.sql").read_text())
        yield server.url


@contextmanager
def superset(home: Path, password: str) -> Iterator[str]:
    """Yields the address of a new Superset, whose user is admin."""
    config = home / "superset_config.py"
    config.write_text(f"SECRET_KEY = {secrets.token_hex(32)!r}\n")
    env = {
        **os.environ,
        "SUPERSET_HOME": str(home),
        "SUPERSET_CONFIG_PATH": str(config),
        "SCARF_ANALYTICS": "false",
    }
    admin = [
        "--username=admin",
        f"--password={password}",
        "--firstname=A",
        "--lastname=A",
        "--email=a@test",
    ]
    for command in (["db", "upgrade"], ["fab", "create-admin", *admin], ["init"]):
        done = subprocess.run([SUPERSET, *command], env=env, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"superset {command[0]} failed:\n{done.stdout}{done.stderr}")

    port, log = free_port(), home / "superset.log"
    serve = [str(SUPERSET), "run", "--host=127.0.0.1", f"--port={port}", "--with-threads"]
    with log.open("wb") as output, subprocess.Popen(serve, env=env, stdout=output, stderr=output) as process:
        try:
            await_port(port)
            yield f"http://127.0.0.1:{port}"
        except Exception:
            print("Superset's log ends:", *log.read_text().splitlines()[-40:], sep="\n  ")
            raise
        finally:
            process.terminate()


def await_port(port: int) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.5)
    raise TimeoutError("Superset did not start")


@contextmanager
def browser(address: str) -> Iterator[Page]:
    program = shutil.which("chromium")
    if not program:
        raise RuntimeError("chromium was not found; install it")
    loopback_only = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program, args=loopback_only)
        page = chromium.new_page(base_url=address, viewport={"width": 1600, "height": 900})
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        expect.set_options(timeout=PATIENCE_SECONDS * 1000)
        yield page


def log_in(page: Page, password: str) -> None:
    page.goto("/login/")
    page.locator("#username").fill("admin")
    page.locator("#password").fill(password)
    page.get_by_role("button", name="Sign in").click()
    page.wait_for_url("**/welcome/**")


def add_database(page: Page, url: str) -> None:
    login = conninfo_to_dict(url)
    page.goto("/databaseview/list/")
    page.get_by_role("button", name=re.compile(r"\bDatabase$")).first.click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_text("PostgreSQL", exact=True).first.click()
    names = {"host": "host", "port": "port", "database": "dbname", "username": "user", "password": "password"}
    fields = {"database_name": DISPLAY_NAME} | {field: str(login[key]) for field, key in names.items()}
    for field, value in fields.items():
        dialog.locator(f"input[name={field}]").fill(value)
        # Superset checks the form each time a field is left, and ignores clicks meanwhile.
        with page.expect_response("**/validate_parameters/"):
            dialog.locator(f"input[name={field}]").blur()
    with page.expect_response(lambda r: r.url.endswith("/database/") and r.request.method == "POST") as saved:
        dialog.get_by_role("button", name="Connect", exact=True).click()
    assert saved.value.ok, saved.value.text()


def list_tables(page: Page, schema: str) -> None:
    """Opens the list of a schema's tables, on the page that adds a dataset."""
    page.goto("/dataset/add/")
    choose(page, "database", DISPLAY_NAME)
    choose(page, "schema", schema)
    open_list(page, "table")


def add_dataset(page: Page, schema: str, table: str) -> int:
    list_tables(page, schema)
    pick(page, table)
    with page.expect_response(lambda r: r.url.endswith("/dataset/") and r.request.method == "POST") as saved:
        page.get_by_role("button", name=re.compile("Create and explore")).click()
    assert saved.value.ok, saved.value.text()
    return int(page.request.get("/api/v1/dataset/").json()["ids"][0])


def choose(page: Page, kind: str, option: str) -> None:
    open_list(page, kind)
    pick(page, option)


def open_list(page: Page, kind: str) -> None:
    field = page.get_by_role("combobox", name=f"Select {kind}")
    expect(field).to_be_enabled()
    # A value that is already chosen lies over the field.
    field.click(force=True)


def pick(page: Page, option: str) -> None:
    page.locator(".ant-select-dropdown:visible").get_by_text(option, exact=True).last.click()


def draw_chart(page: Page, dataset: int) -> None:
    form = json.dumps({**CHART, "datasource": f"{dataset}__table"})
    source = {"datasource_type": "table", "datasource_id": dataset}
    headers = {"X-CSRFToken": page.request.get("/api/v1/security/csrf_token/").json()["result"]}
    # The chart's controls are filled as a shared link fills them, not by dragging.
    stored = page.request.post(
        "/api/v1/explore/form_data", data={**source, "form_data": form}, headers=headers
    )
    assert stored.ok, stored.text()
    address = urlencode({**source, "form_data_key": stored.json()["key"]})
    with page.expect_response(lambda response: "/api/v1/chart/data" in response.url) as answered:
        page.goto(f"/explore/?{address}")
    assert answered.value.ok, answered.value.text()
    bars = answered.value.json()["result"][0]["data"]
    assert sorted(bar["Year"] for bar in bars) == YEARS
    assert all(len(bar) > 2 for bar in bars), "each bar has several kinds of energy"
    expect(page.locator(".chart-container canvas").first).to_be_visible()
    # The bars grow into place.
    page.wait_for_timeout(2000)


if __name__ == "__main__":
    main()
