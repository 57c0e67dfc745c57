"""The optional folder of scenarios, captured statements, and tables that other engines wrote."""

import os
from pathlib import Path

SHARED = Path(os.environ.get("LAKEWIRE_SHARED") or Path(__file__).resolve().parents[3] / "shared")
