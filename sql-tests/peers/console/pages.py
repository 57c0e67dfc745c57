"""What a reader does and sees in the console."""

import re
from typing import Any

from playwright.sync_api import Locator, Page, expect

from console.client import Client


def log_in(page: Page, client: Client, place: str = "") -> None:
    page.goto(f"{client.address}/#/{place}")
    page.get_by_label("Role").fill(client.role or "")
    page.get_by_label("Password").fill(client.password)
    page.keyboard.press("Enter")
    expect(page.get_by_role("navigation")).to_be_visible()


def node(page: Page, name: str) -> Locator:
    """`name` starts with the kind, as in "Table gold.sales"."""
    graph = page.get_by_role("group", name="Lineage graph")
    return graph.get_by_role("button", name=re.compile(f"^{re.escape(name)}(,|$)".replace("/", r"\/")))


def run(page: Page, sql: str) -> None:
    page.get_by_role("textbox", name="SQL").fill(sql)
    page.keyboard.press("Control+Enter")


def rows(page: Page, table: str) -> Locator:
    return page.get_by_role("table", name=table, exact=True).locator("tbody tr")


def drawn(page: Page) -> dict[str, dict[str, float]]:
    """The chart's values, by series and then by category."""
    data: Any = page.locator("canvas").evaluate("""async (canvas) => {
        const { labels, datasets } = (await import("/vendor/chart.js")).Chart.getChart(canvas).data;
        return datasets.map((one) => [one.label, labels.map((label, index) => [label, one.data[index]])]);
    }""")
    return {name: {label: value for label, value in points if value is not None} for name, points in data}
