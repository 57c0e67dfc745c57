"""The pages of dataflows and tables."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from playwright.sync_api import expect

from console.pages import log_in, rows
from flows.gate import Gate
from flows.history import refreshes


def open_latest_refresh(page):
    page.get_by_role("tab", name="History").click()
    page.locator("summary").first.click()


def gated(db, postgres, name):
    gate = Gate(db, postgres)
    db.execute(f"""CREATE DATAFLOW {name} AS quick AS (SELECT random() AS n) INTO {name},
        slow AS (SELECT n FROM {name} UNION ALL {gate.query}) INTO {name}_slow WITH NO DATA""")
    return gate


def test_a_step_shows_its_sql_and_a_capped_preview(page, admin):
    log_in(page, admin, "dataflows")
    page.get_by_role("link", name="demo_climate").click()
    expect(page.get_by_role("heading", level=2)).to_have_text(["rated", "emissions", "renewables"])
    expect(page.locator("pre").first).to_contain_text("year >= $since")
    page.get_by_role("button", name="Preview rated").click()
    expect(rows(page, "Preview of rated")).to_have_count(100)
    expect(page.get_by_text("Only the first 100 rows are shown")).to_be_visible()


def test_a_refresh_is_listed_with_each_steps_mode(page, admin, db):
    log_in(page, admin, "dataflows/demo")
    page.get_by_label("Full").check()
    page.get_by_role("button", name="Refresh").click()
    expect(page.get_by_role("region", name="Refresh")).to_contain_text("Succeeded")
    expect(page.get_by_role("region", name="Refresh")).to_contain_text('[3/3] step "by_region"')
    page.get_by_role("tab", name="History").click()
    expect(page.locator("summary")).to_have_count(2)
    open_latest_refresh(page)
    expect(rows(page, "Steps of the refresh").locator(".tag")).to_have_text(["full"] * 3)
    assert [(one.trigger, one.status) for one in refreshes(db, "demo")][1:] == [("manual", "succeeded")]


def test_rejected_rows_are_in_the_history(page, admin):
    log_in(page, admin, "dataflows/demo_energy?tab=History")
    page.locator("summary", has_text="1 rejected").last.click()
    expect(rows(page, "Rejected rows")).to_have_count(1)
    expect(rows(page, "Rejected rows")).to_contain_text(["not_negative"])
    expect(rows(page, "Rejected rows")).to_contain_text(["-999"])


def test_a_failure_names_its_step_now_and_later(page, admin, db, table):
    db.execute(f"""CREATE TABLE {table} AS SELECT '1' AS n;
        CREATE DATAFLOW {table} AS typed AS (SELECT n::integer FROM {table}) INTO silver.{table}""")
    db.execute(f"INSERT INTO {table} VALUES ('twelve')")
    log_in(page, admin, f"dataflows/{table}")
    page.get_by_role("button", name="Refresh").click()
    expect(page.get_by_role("alert")).to_contain_text("twelve")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Failed")

    page.get_by_role("navigation").get_by_role("link", name="Dataflows").click()
    expect(rows(page, "Dataflows").first).to_contain_text(table)
    page.get_by_role("link", name=table).click()
    open_latest_refresh(page)
    expect(page.get_by_role("tabpanel").get_by_role("alert")).to_contain_text('step "typed"')


def test_progress_is_live_and_cancel_changes_nothing(page, admin, db, postgres, table):
    with gated(db, postgres, table):
        log_in(page, admin, f"dataflows/{table}")
        page.get_by_role("button", name="Refresh").click()
        expect(page.get_by_role("region", name="Refresh")).to_contain_text("1 of 2 steps")
        page.get_by_role("link", name="Connect").click()
        page.go_back()
        expect(page.get_by_role("region", name="Refresh")).to_contain_text("1 of 2 steps")
        page.get_by_role("button", name="Cancel").click()
        expect(page.get_by_role("region", name="Refresh")).to_contain_text("Canceled")
    assert refreshes(db, table)[-1].status == "canceled"
    assert db.execute(f"TABLE {table}").fetchall() == []


def test_another_clients_refresh_can_be_canceled(page, admin, server, db, postgres, table):
    gate = gated(db, postgres, table)
    with ThreadPoolExecutor() as pool, server.connect() as other, gate:
        refresh = pool.submit(other.execute, f"REFRESH DATAFLOW {table}")
        gate.await_waiting(1)
        log_in(page, admin, f"dataflows/{table}")
        page.get_by_role("button", name="Cancel").click()
        with pytest.raises(psycopg.errors.QueryCanceled):
            refresh.result(30)
    expect(page.get_by_role("button", name="Refresh")).to_be_visible()


def test_a_schedule_is_suspended_and_resumed(page, admin, db):
    log_in(page, admin, "dataflows/demo_meters")
    expect(page.get_by_text("0 6 * * *")).to_be_visible()
    for press, then, suspended in [("Suspend", "Resume", True), ("Resume", "Suspend", False)]:
        page.get_by_role("button", name=press).click()
        expect(page.get_by_role("button", name=then)).to_be_focused()
        assert db.execute("SELECT suspended FROM sys.dataflows WHERE name = 'demo_meters'").fetchone() == (
            suspended,
        )


def test_a_table_shows_columns_keys_rows_profile_and_versions(page, admin, db):
    db.execute("CREATE TABLE pets (id integer PRIMARY KEY, name text); INSERT INTO pets VALUES (1, 'Rex')")
    db.execute("INSERT INTO pets VALUES (2, NULL)")
    log_in(page, admin, "tables")
    page.get_by_role("searchbox").fill("pet")
    expect(rows(page, "Tables")).to_have_count(1)
    page.get_by_role("link", name="public.pets").click()
    expect(rows(page, "Columns").get_by_role("cell")).to_have_text(["id", "integer not null", "name", "text"])
    expect(rows(page, "Keys and checks")).to_contain_text(["PRIMARY KEY (id)"])

    page.get_by_role("tab", name="Columns").press("ArrowRight")
    expect(rows(page, "Result")).to_have_count(2)
    page.keyboard.press("ArrowRight")
    expect(rows(page, "Profile")).to_contain_text(["100%", "50%"])
    page.keyboard.press("ArrowRight")
    rows(page, "Versions").nth(1).get_by_role("link").click()
    page.get_by_role("button", name="Run").click()
    expect(rows(page, "Result").get_by_role("cell")).to_have_text(["1", "Rex"])


def test_names_and_values_stay_text(page, admin, db):
    name = "<b>a/b?'c' \"d\" 100%"
    quoted = '"' + name.replace('"', '""') + '"'
    db.execute(f"CREATE DATAFLOW {quoted} AS {quoted} AS (SELECT '<i>x</i>' AS {quoted}) INTO gold.{quoted}")
    log_in(page, admin, "dataflows")
    page.get_by_role("link", name=name).click()
    page.get_by_role("button", name="Refresh").click()
    expect(page.get_by_role("region", name="Refresh")).to_contain_text("Succeeded")
    page.get_by_role("button", name="Preview").click()
    expect(page.get_by_role("cell", name="<i>x</i>")).to_be_visible()
    page.get_by_role("link", name=f"gold.{name}").click()
    expect(rows(page, "Columns")).to_contain_text([name])
    page.get_by_role("main").get_by_role("link", name="Lineage").click()
    expect(page.get_by_role("complementary").get_by_role("heading", level=2)).to_have_text(f"gold.{name}")
    expect(page.locator("b, i")).to_have_count(0)


@pytest.mark.parametrize(
    "place",
    [
        "lineage?node=table:silver.demo_energy",
        "dataflows",
        "dataflows/demo",
        "tables/gold/demo_emissions",
        "sql",
        "connect",
    ],
)
def test_a_page_fits_a_phone(page, admin, place):
    page.set_viewport_size({"width": 375, "height": 700})
    log_in(page, admin, place)
    expect(page.get_by_role("heading", level=1)).to_be_visible()
    expect(page.locator(".loading")).to_have_count(0)
    assert page.get_by_role("main").evaluate("(main) => main.scrollWidth") == 375
