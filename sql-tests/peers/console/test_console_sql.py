"""Logging in, the SQL editor, its charts, and the Connect page."""

import csv
import shutil
from collections import defaultdict

import psycopg
import pytest
from playwright.sync_api import expect

from console.pages import drawn, log_in, rows, run
from flows.gate import Gate
from flows.history import eventually
from shared import SHARED, needs_shared


def test_only_the_password_logs_in_and_logging_out_lasts(page, admin):
    page.goto(admin.address)
    page.get_by_label("Password").fill("wrong")
    page.get_by_role("button", name="Log in").click()
    expect(page.get_by_role("alert")).to_contain_text("password authentication failed")
    log_in(page, admin, "sql")
    page.get_by_role("button", name="Log out").click()
    expect(page.get_by_label("Password")).to_be_visible()
    page.reload()
    expect(page.get_by_label("Password")).to_be_visible()


def test_the_demos_energy_is_a_stacked_chart(page, admin, db):
    log_in(page, admin, "tables/silver/demo_energy?tab=Rows")
    page.get_by_role("tab", name="Chart").click()
    expect(page.get_by_role("img", name="Stacked chart of gwh by year, with 2 series")).to_be_visible()
    page.get_by_label("Series", exact=True).select_option("fuel")
    expected = defaultdict(dict)
    for fuel, year, gwh in db.execute("SELECT fuel, year::text, gwh FROM gold.demo_energy_mix"):
        expected[fuel][year] = gwh
    assert drawn(page) == expected
    for kind in ["Line", "Bar"]:
        page.get_by_label("Type").select_option(kind)
        expect(page.get_by_role("img", name=f"{kind} chart of gwh by year, with 6 series")).to_be_visible()


@needs_shared
def test_the_worlds_energy_goes_from_a_file_to_a_chart(page, admin, server):
    shutil.copytree(SHARED / "data" / "scenarios" / "energy", server.files / "energy")
    log_in(page, admin, "sql")
    run(page, (SHARED / "scenarios" / "energy.sql").read_text())
    page.get_by_role("tab", name="Chart").last.click()
    expect(page.get_by_role("img", name="Stacked chart of Value by Year, with 8 series")).to_be_visible()
    assert sum(years["2021"] for years in drawn(page).values()) == pytest.approx(162_569.43885)


def test_tables_and_columns_are_completed(page, admin):
    log_in(page, admin, "sql")
    editor = page.get_by_role("textbox", name="SQL")
    page.wait_for_load_state("networkidle")
    editor.press_sequentially("SELECT * FROM gold.demo_ren")
    page.get_by_role("option", name="demo_renewables").click()
    editor.press_sequentially(" WHERE per")
    page.get_by_role("option", name="percent", exact=True).click()
    expect(editor).to_have_text("SELECT * FROM gold.demo_renewables WHERE percent")
    page.keyboard.press("Tab")
    expect(page.get_by_role("button", name="Run")).to_be_focused()


def test_a_large_result_is_capped_and_its_download_is_whole(page, admin):
    log_in(page, admin, "sql")
    run(page, "SELECT -n AS n, '=1+' || n AS \"@sum\" FROM generate_series(1, 2500) AS n ORDER BY 1 DESC")
    expect(page.get_by_text("Only the first 1,000 rows are shown")).to_be_visible()
    expect(rows(page, "Result").first.get_by_role("cell")).to_have_text(["-1", "=1+1"])
    rows(page, "Result").last.scroll_into_view_if_needed()
    expect(rows(page, "Result").nth(300)).to_be_attached()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file)) == [["n", "'@sum"], *([f"-{n}", f"'=1+{n}"] for n in range(1, 2501))]


def test_an_error_is_shown_with_its_code(page, admin):
    log_in(page, admin, "sql")
    run(page, "SELECT nothing FROM gold.demo_emissions")
    expect(page.get_by_role("alert")).to_contain_text('"nothing" does not exist')
    expect(page.get_by_role("alert")).to_contain_text("42703")


def test_cancel_stops_the_statement(page, admin, db, postgres, table):
    gate = Gate(db, postgres)
    log_in(page, admin, "sql")
    with gate:
        run(page, f"CREATE TABLE {table} AS {gate.query}")
        gate.await_waiting(1)
        page.get_by_role("button", name="Cancel").click()
        expect(page.get_by_role("status")).to_have_text("Canceled")
        sessions = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'Lakewire console'"
        eventually(lambda: db.execute(sessions).fetchone() == (0,))
    assert db.execute("SELECT 1 FROM sys.tables WHERE table_name = %s", [table]).fetchall() == []


def test_sql_in_a_link_waits_to_be_run(page, admin):
    log_in(page, admin, "sql?text=CREATE+TABLE+linked+(n+integer)")
    expect(page.get_by_role("textbox", name="SQL")).to_have_text("CREATE TABLE linked (n integer)")
    page.reload()
    page.get_by_role("button", name="Run").click()
    expect(page.locator(".done")).to_have_text("CREATE TABLE")


def test_the_settings_to_copy_connect(page, admin):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    log_in(page, admin, "connect")
    page.get_by_role("button", name="Copy psql Command").click()
    expect(page.get_by_text("Copied")).to_be_visible()
    program, url = page.evaluate("navigator.clipboard.readText()").split()
    with psycopg.connect(url, password=admin.password) as db:
        assert (program, db.execute("SELECT current_user").fetchone()) == ("psql", ("admin",))
    assert admin.password not in page.content()
