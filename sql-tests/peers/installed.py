"""Where `.ci/run` puts the clients and servers that cannot share the tests' environment."""

import os
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lakewire"

AZURITE = CACHE / "azurite" / "node_modules" / ".bin" / "azurite-blob"
DBT = CACHE / "dbt-venv" / "bin" / "dbt"
MINIO = CACHE / "minio" / "bin" / "minio"
NODE_MODULES = CACHE / "node" / "node_modules"
SUPERSET = CACHE / "superset-venv" / "bin" / "superset"
