"""The console shows and does only what the role may."""

import pytest
from playwright.sync_api import expect

from console.client import Client
from console.pages import log_in, node, rows, run


@pytest.fixture
def reader(admin, db, table):
    """May read one table of the demo, and see the dataflow that makes it."""
    db.execute(f"""CREATE USER {table} PASSWORD 'reads only';
        GRANT USAGE ON SCHEMA gold TO {table};
        GRANT SELECT ON gold.demo_sales_by_region TO {table};
        GRANT SELECT ON DATAFLOW demo TO {table}""")
    return Client(admin.port, table, "reads only")


def test_a_role_sees_only_its_own_objects(page, reader):
    log_in(page, reader)
    expect(node(page, "Table gold.demo_sales_by_region")).to_be_visible()
    expect(page.locator(".node:not(.pill)")).to_have_count(1)
    page.get_by_role("link", name="Tables").click()
    expect(rows(page, "Tables").locator(".name")).to_have_text(["gold.demo_sales_by_region"])
    page.get_by_role("link", name="gold.demo_sales_by_region").click()
    expect(rows(page, "Columns").locator(".name")).to_have_text(["region", "revenue"])
    page.get_by_role("link", name="Dataflows").click()
    expect(rows(page, "Dataflows").locator(".name")).to_have_text(["demo"])

    for place, heading in [("tables/gold/demo_emissions", "table"), ("dataflows/demo_energy", "dataflow")]:
        page.goto(f"{reader.address}/#/{place}")
        expect(page.get_by_role("heading", name=f"No such {heading}")).to_be_visible()


def test_a_role_is_told_what_it_may_not_do(page, reader):
    log_in(page, reader, "dataflows/demo")
    page.get_by_role("button", name="Refresh").click()
    expect(page.get_by_role("alert")).to_contain_text("42501")
    page.get_by_role("link", name="SQL").click()
    run(page, "TABLE gold.demo_emissions")
    expect(page.get_by_role("alert")).to_contain_text("permission denied")


def test_metrics_downloads_and_jobs_keep_to_the_role(admin, reader):
    metrics = reader.send("GET", "/metrics").text
    assert "demo_sales_by_region" in metrics
    assert "demo_energy" not in metrics
    assert reader.send("POST", "/api/csv", {"sql": "TABLE gold.demo_emissions"}).status == 403
    job = admin.send("POST", "/api/dataflows/demo/refresh", {"wait": True}).headers["Location"]
    assert [one.send("GET", job).status for one in (admin, reader)] == [200, 404]


@pytest.mark.parametrize("change", ["PASSWORD 'another'", "NOLOGIN"])
def test_a_login_ends_with_the_password(page, reader, db, change):
    log_in(page, reader, "connect")
    db.execute(f"ALTER ROLE {reader.role} {change}")
    page.get_by_role("link", name="Tables").click()
    expect(page.get_by_label("Password")).to_be_visible()
