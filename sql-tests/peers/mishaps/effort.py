"""How long the long tests run. The defaults are a quick slice."""

import os


def _chosen(name: str, default: int) -> int:
    return int(os.environ.get(f"LAKEWIRE_TEST_{name}", default))


KILLS = _chosen("KILLS", 10)
SOAK_SECONDS = _chosen("SOAK_SECONDS", 15)
FUZZ_CASES = _chosen("FUZZ_CASES", 150)
MEMORY_MIB = _chosen("MEMORY_MIB", 32)
