"""Each file in deploy/ passes its strict validator, and each validator is shown to catch a misspelling."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tidegauge.config import Config

DEPLOY = Path(__file__).parents[2] / "deploy"
VALIDATORS = Path(__file__).parent / "validators"
NODE_BIN = VALIDATORS / "node_modules/.bin"
PROMETHEUS = ["promtool", "check", "config", "--syntax-only"]
SYSTEMD = ["systemd-analyze", "verify", "--recursive-errors=no"]

CHECKS = {
    "docker/Dockerfile": ([NODE_BIN / "dockerfile-utils", "lint"], "VOLUME"),
    "docker/entrypoint": (["sh", "-n"], "then"),
    "compose/compose.yml": (["check-jsonschema", "--builtin-schema", "vendor.compose-spec"], "read_only"),
    "compose/prometheus.yml": (PROMETHEUS, "honor_labels"),
    "compose/alertmanager.yml": (["amtool", "check-config"], "group_by"),
    "prometheus/scrape.yml": (PROMETHEUS, "honor_labels"),
    "prometheus/remote-write.yml": (PROMETHEUS, "source_labels"),
    "prometheus/rules.yml": (["promtool", "check", "rules", "--lint-fatal"], "annotations"),
    "prometheus/rules.test.yml": (["promtool", "test", "rules"], "pager."),
    "kubernetes/tidegauge.yml": (["kubernetes-validate", "--strict"], "readinessProbe"),
    "systemd/tidegauge.service": (SYSTEMD, "ProtectHome"),
}


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


@pytest.mark.parametrize("name", CHECKS)
def test_a_file_is_valid(name, tmp_path):
    command, word = CHECKS[name]
    file = shutil.copytree(DEPLOY, tmp_path / "deploy") / name
    if command == SYSTEMD:  # which wants the program to exist
        file.write_text(file.read_text().replace("/opt/tidegauge/bin/tidegauge", shutil.which("tidegauge")))
    status, output = run(*command, file)
    assert status == 0, output
    file.write_text(file.read_text().replace(word, word[:-1] + "X"))
    assert run(*command, file)[0] != 0


def test_the_unit_is_hardened():
    status, output = run(
        "systemd-analyze", "security", "--offline=yes", "--threshold=20", DEPLOY / "systemd/tidegauge.service"
    )
    assert status == 0, output


def test_the_dashboards_have_grafanas_types(tmp_path):
    (tmp_path / "node_modules").symlink_to(VALIDATORS / "node_modules")
    texts = {file.stem: file.read_text() for file in (DEPLOY / "grafana/dashboards").iterdir()}
    texts["misspelt"] = texts["fleet"].replace("gridPos", "gridPosition")
    for name, text in texts.items():
        source = f'import type {{ Json }} from "./json";\nexport const dashboard: Json = {text};'
        (tmp_path / f"{name}.ts").write_text(source)
    shutil.copy(VALIDATORS / "json.ts", tmp_path)
    options = ["--noEmit", "--strict", "--skipLibCheck", "--moduleResolution", "bundler", "--target", "es2022"]
    _, output = run(NODE_BIN / "tsc", *options, *tmp_path.glob("*.ts"))
    assert set(re.findall(r"(\w+)\.ts\(", output)) == {"misspelt"}, output


def test_the_daemons_configs_are_valid():
    config_map = next(yaml.safe_load_all((DEPLOY / "kubernetes/tidegauge.yml").read_text()))
    assert Config.model_validate(yaml.safe_load(config_map["data"]["tidegauge.yml"])).alerts.alertmanagers == ()
    assert Config.model_validate(yaml.safe_load((DEPLOY / "compose/tidegauge.yml").read_text())).rules[0].notify


def test_compose_mounts_what_exists_and_publishes_only_on_loopback():
    compose = yaml.safe_load((DEPLOY / "compose/compose.yml").read_text())
    mounted = set()
    for service in compose["services"].values():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", ()))
        for source, target, *_ in (volume.split(":") for volume in service.get("volumes", ())):
            assert source in compose["volumes"] or (DEPLOY / "compose" / source).exists()
            mounted.add(target)
    [provider] = yaml.safe_load((DEPLOY / "compose/grafana/dashboards.yml").read_text())["providers"]
    assert provider["options"]["path"] in mounted


ONLY_CALLED_BY_KERNELS = {"tidegauge.engine.scheduling._counting_sort"}
UNUSED_KERNELS = """
import gc, runpy, sys
from numba.core.dispatcher import Dispatcher
runpy.run_path(sys.argv[1])
kernels = [one for one in gc.get_objects() if isinstance(one, Dispatcher) and one.stats.cache_path]
print(sorted(f"{one.__module__}.{one.__name__}" for one in kernels if not one.signatures))
"""


def test_baking_runs_every_kernel_of_the_daemon():
    command = [sys.executable, "-c", UNUSED_KERNELS, DEPLOY / "docker/bake.py"]
    unused = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert set(re.findall(r"tidegauge\.(?:engine|sources|store)[\w.]*", unused)) <= ONLY_CALLED_BY_KERNELS
    assert unused.startswith("[")
