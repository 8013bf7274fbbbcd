"""Data flows one way through the folders. Indented imports, for types or for optional stages, are left out."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MODEL_LEAVES = {"compiler", "model", "prefetch", "primitive"}
LEAVES = {path.stem for path in (ROOT / "daemon").glob("*.py")}
CONFIG = LEAVES | {"config", "forecasters", "detectors"}
ALLOWED = {
    "forecasters": MODEL_LEAVES | {"forecasters"},
    "detectors": MODEL_LEAVES | {"detectors"},
    "daemon/engine": CONFIG | {"engine"},
    "daemon/sources": CONFIG | {"engine", "sources"},
    "daemon/sinks": CONFIG | {"engine", "sinks", "store", "incidents"},
}


@pytest.mark.parametrize("folder", ALLOWED)
def test_a_folder_imports_nothing_that_builds_on_it(folder):
    imports = {
        (str(path.relative_to(ROOT)), module)
        for path in (ROOT / folder).rglob("*.py")
        for module in re.findall(r"^(?:from|import) tidegauge\.(\w+)", path.read_text(), re.MULTILINE)
    }
    assert imports
    assert {pair for pair in imports if pair[1] not in ALLOWED[folder]} == set()
