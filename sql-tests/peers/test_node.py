"""node-postgres passes the checks in `node/checks.js`."""

import os
import subprocess
from pathlib import Path

from installed import NODE_MODULES
from lakebench.server import Server


def test_node_postgres(server: Server) -> None:
    env = {**os.environ, "NODE_PATH": str(NODE_MODULES), "DATABASE_URL": server.url}
    checks = Path(__file__).parent / "node" / "checks.js"
    done = subprocess.run(["node", checks], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
