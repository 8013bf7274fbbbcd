"""The manual's commands, typed page by page, and its examples for other programs."""

import doctest
import json
import subprocess
from functools import partial

import pytest
import yaml

from tests.docs.pages import ROOT, blocks, pages_with, same_shape
from tests.docs.terminal import Terminal
from tests.docs.workspace import Workspace
from tests.integration.servers import eventually

GETTING_STARTED = ROOT / "docs/prometheus.md"
CHECKERS = {"prometheus": ["promtool", "check", "config", "--syntax-only"], "alertmanager": ["amtool", "check-config"]}


@pytest.fixture
def terminal(page, tmp_path, servers):
    terminal = Terminal(Workspace(tmp_path, page), servers)
    yield terminal
    terminal.close()


def shows(terminal, command, shown):
    _, output = terminal.type(command)
    options = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert doctest.OutputChecker().check_output(terminal.workspace.localised(shown), output, options), output
    return True


def follow(page, terminal):
    output = ""
    for block in blocks("sh", "console", "reply", page=page):
        if block.kind == "reply":
            assert same_shape(json.loads(block.text), json.loads(output)), f"{block} is not like {output[:2000]}"
        for command, shown in block.commands() if block.kind != "reply" else ():
            # What is shown may be an error, or something that a daemon knows only after a while.
            if shown:
                eventually(partial(shows, terminal, command, shown), timeout=120)
            else:
                status, output = terminal.type(command)
                assert status == 0, f"{block}: {command}\n{output}"


@pytest.mark.parametrize("page", [p for p in pages_with("sh", "console") if p != GETTING_STARTED], ids=lambda p: p.name)
def test_the_commands_of_a_page_work(page, terminal):
    follow(page, terminal)


@pytest.mark.parametrize("page", [GETTING_STARTED], ids=lambda page: page.name)
def test_getting_started_ends_with_results_in_prometheus(page, terminal):
    follow(page, terminal)
    for block in blocks("promql", page=page):
        for query, _ in block.commands():
            eventually(lambda query=query: terminal.prometheus.query(query))
    eventually(lambda: terminal.get("/api/v1/series?q=up").json()["total"])  # by remote write


@pytest.mark.parametrize("block", blocks(*CHECKERS), ids=str)
def test_another_programs_config_passes_its_check(block, tmp_path):
    keys = yaml.safe_load(block.text)
    if block.kind == "alertmanager":
        keys.setdefault("receivers", [{"name": keys["route"]["receiver"]}])
    (tmp_path / block.file).write_text(yaml.safe_dump(keys))
    checked = subprocess.run([*CHECKERS[block.kind], tmp_path / block.file], capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr
