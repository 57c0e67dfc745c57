"""The lineage page."""

import re
from itertools import combinations

from playwright.sync_api import expect

from console.client import admin_of
from console.pages import log_in, node
from lakebench.server import Server


def listed(page, side):
    return page.get_by_role("list", name=side).get_by_role("button")


def test_a_table_shows_what_is_upstream_and_downstream(page, admin):
    log_in(page, admin)
    node(page, "Table silver.demo_energy").click()
    expect(listed(page, "Upstream")).to_have_text(["bronze.demo_energy"])
    downstream = sorted(listed(page, "Downstream").all_text_contents())
    assert downstream == ["gold.demo_emissions", "gold.demo_energy_mix", "gold.demo_renewables"]
    expect(node(page, "Table silver.demo_sales")).to_contain_class("dim")
    expect(node(page, "Table gold.demo_emissions")).not_to_contain_class("dim")

    page.reload()
    page.get_by_role("link", name="Open table").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("silver.demo_energy")


def test_a_column_is_traced_back_to_a_file(page, admin, server, db):
    (server.files / "orders.csv").write_text("item,price,quantity\npen,2,3\n")
    db.execute("""CREATE DATAFLOW orders AS
        raw AS (SELECT item, price * quantity AS amount FROM read_csv('orders.csv')) INTO bronze.orders,
        total AS (SELECT item, sum(amount) AS total FROM raw GROUP BY item) INTO gold.orders""")
    log_in(page, admin)
    node(page, "Table gold.orders").click()
    page.get_by_role("button", name="total", exact=True).click()
    expect(node(page, "Table bronze.orders").locator(".traced")).to_have_text("amount")
    expect(node(page, "File orders.csv").locator(".traced")).to_have_text(
        re.compile("price, quantity|quantity, price")
    )
    expect(listed(page, "Upstream")).to_have_count(3)


def test_another_database_is_a_source_and_a_destination(page, admin, db, postgres):
    postgres.execute("CREATE TABLE stock AS SELECT 1 AS n")
    peer = postgres.info
    db.execute(f"""CREATE CONNECTION erp FOR 'postgresql://127.0.0.1:{peer.port}/{peer.dbname}'
        WITH (user = '{peer.user}', password = '{peer.password}')""")
    db.execute("""CREATE DATAFLOW stock AS
        raw AS (SELECT n FROM read_postgres('erp', 'stock')) INTO bronze.stock,
        sent AS (TABLE raw) INTO stock_copy AT erp""")
    log_in(page, admin, "lineage?node=table:bronze.stock")
    expect(listed(page, "Upstream")).to_have_text(["stock at erp"])
    listed(page, "Downstream").click()
    expect(node(page, "Database stock_copy at erp")).to_have_attribute("aria-pressed", "true")


def test_a_failure_shows_without_a_reload_and_holds_back_what_follows(page, admin, db):
    db.execute("""CREATE DATAFLOW ratio (d integer DEFAULT 1) AS s AS (SELECT 6 / $d AS n) INTO silver.ratio;
        CREATE DATAFLOW report AS s AS (SELECT n FROM silver.ratio) INTO gold.ratio""")
    log_in(page, admin)
    expect(node(page, "Table gold.ratio")).to_have_attribute("data-state", "succeeded")

    assert admin.sql("REFRESH DATAFLOW ratio (d => 0)")[-1]["error"]["sqlstate"] == "22012"
    page.get_by_role("button", name="1 failed").click()
    expect(node(page, "Table gold.ratio")).to_have_attribute("data-state", "behind")
    expect(node(page, "Table silver.demo_sales")).to_have_count(0)
    node(page, "Table silver.ratio").click()
    expect(page.get_by_role("alert")).to_contain_text("division by zero")

    db.execute("REFRESH DATAFLOW ratio (d => 2)")
    expect(node(page, "Table silver.ratio")).to_have_attribute("data-state", "succeeded")
    expect(node(page, "Table gold.ratio")).to_have_attribute("data-state", "behind")
    db.execute("REFRESH DATAFLOW report")
    expect(node(page, "Table gold.ratio")).to_have_attribute("data-state", "succeeded")


def test_the_keyboard_alone_follows_the_arrows(page, admin):
    log_in(page, admin)
    expect(node(page, "Table bronze.demo_sales")).to_be_visible()
    page.keyboard.press("/")
    page.keyboard.type("bronze.demo_sales\n")
    expect(node(page, "Table bronze.demo_sales")).to_be_focused()
    for key in ["ArrowRight", "ArrowRight", "Enter"]:
        page.keyboard.press(key)
    expect(page.get_by_role("complementary").get_by_role("heading", level=2)).to_have_text(
        "silver.demo_sales"
    )
    # Past the three zoom buttons and Close.
    for _ in range(5):
        page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Open table")).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.get_by_role("complementary")).to_be_hidden()
    expect(node(page, "Table silver.demo_sales")).to_be_focused()


def test_two_hundred_tables_stay_readable(page, binary, tmp_path):
    (tmp_path / "files").mkdir()
    with Server(binary, tmp_path / "server", tmp_path / "files") as server, server.connect() as db:
        for area in range(10):
            steps = [f"b{n} AS (SELECT {n} AS id) INTO bronze.a{area}_{n}" for n in range(8)]
            steps += [f"s{n} AS (TABLE b{n}) INTO silver.a{area}_{n}" for n in range(8)]
            steps += [
                f"g{n} AS (TABLE s{n} UNION ALL TABLE s{n + 4}) INTO gold.a{area}_{n}" for n in range(4)
            ]
            db.execute(f"CREATE DATAFLOW area_{area} AS {', '.join(steps)} WITH NO DATA")
        log_in(page, admin_of(server))
        tables = page.get_by_role("button", name=re.compile("^Table "))
        expect(node(page, "Dataflow area_9")).to_be_in_viewport()
        node(page, "Dataflow area_3").click()
        expect(tables).to_have_count(20)
        page.keyboard.press("Escape")
        page.get_by_label("Dataflows only").uncheck()
        expect(tables).to_have_count(200)
        boxes = tables.evaluate_all("(all) => all.map((one) => one.getBoundingClientRect().toJSON())")
        assert min(box["width"] for box in boxes) > 150
        for a, b in combinations(boxes, 2):
            assert (
                a["right"] <= b["x"] or b["right"] <= a["x"] or a["bottom"] <= b["y"] or b["bottom"] <= a["y"]
            )

        node(page, "Table gold.a7_1").click()
        expect(tables).to_have_count(5)
        expect(node(page, "Table bronze.a7_5")).to_be_in_viewport()
        page.close()
