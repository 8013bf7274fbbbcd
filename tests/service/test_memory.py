import pytest

from tidegauge.config import Config
from tidegauge.service import memory


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {"memory.max": "1000"}),
        ("0::/pods/one", {"pods/one/memory.max": "max", "pods/memory.max": "1000"}),
        ("5:cpu:/other\n4:memory:/docker/hidden", {"memory/memory.limit_in_bytes": "1000", "other/memory.max": "5"}),
    ],
)
def test_the_tightest_control_group_limits_the_memory(tmp_path, membership, files):
    for name, text in {"proc/self/cgroup": membership, **{f"sys/fs/cgroup/{n}": t for n, t in files.items()}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert memory.memory_limit(tmp_path) == 1000


@pytest.mark.parametrize(("mebibytes", "series"), [(256, 1000), (1024, 18_000), (4096, 115_000)])
def test_the_default_series_limit_follows_the_memory(monkeypatch, mebibytes, series):
    monkeypatch.setattr(memory, "memory_limit", lambda: mebibytes * 2**20)
    assert memory.with_series_limit(Config()).limits.max_series == series
    assert memory.with_series_limit(Config(limits={"max_series": 7})).limits.max_series == 7
