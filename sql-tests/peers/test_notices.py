"""Where a reader cannot tell how a file is laid out, a notice names the option that settles it."""

import shutil
from pathlib import Path

from lakebench.server import Server

FIXTURES = Path(__file__).parents[2] / "fixtures"
ROWS = "north,2.5\nsouth,10\nwest,7\n"


def test_notices_name_the_option(binary: Path, tmp_path: Path) -> None:
    files = tmp_path / "files"
    files.mkdir()
    (files / "clean.csv").write_text(f"region,price\n{ROWS}")
    (files / "units.csv").write_text(f"region,price\n,EUR\n{ROWS}")
    (files / "groups.csv").write_text(f"Where,What\nregion,price\n{ROWS}")
    shutil.copy(FIXTURES / "excel" / "report.xlsx", files)

    with Server(binary, tmp_path, files) as server, server.connect() as db:
        heard: list[str] = []
        db.add_notice_handler(lambda notice: heard.append(notice.message_primary or ""))

        def notices(source: str) -> str:
            heard.clear()
            db.execute(f"SELECT * FROM {source}")
            return " ".join(heard)

        assert notices("read_csv('clean.csv')") == ""
        assert "names or units, set skip" in notices("read_csv('units.csv')")
        assert "names or units, set skip" in notices("read_csv('groups.csv')")
        assert notices("read_csv('groups.csv', skip => 1)") == ""
        assert "set sheet" in notices("read_xlsx('report.xlsx')")
        assert "set sheet" not in notices("read_xlsx('report.xlsx', sheet => 'data')")
