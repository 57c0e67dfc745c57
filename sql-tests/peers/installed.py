"""Where `.ci/run` puts the clients that cannot share the tests' environment."""

import os
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lakewire"

DBT = CACHE / "dbt-venv" / "bin" / "dbt"
NODE_MODULES = CACHE / "node" / "node_modules"
SUPERSET = CACHE / "superset-venv" / "bin" / "superset"
