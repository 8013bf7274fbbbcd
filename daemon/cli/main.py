"""The command line. Each command is the function `command` of the module with its name."""

import importlib
import logging
import pkgutil
import sys
from pathlib import Path

import typer

from tidegauge.errors import InputError

app = typer.Typer(
    help="Forecasts and anomaly alerts for time series, live or from history.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def main() -> None:
    logging.basicConfig(format="%(message)s")
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if command := getattr(importlib.import_module(f"tidegauge.cli.{module.name}"), "command", None):
            app.command(module.name)(command)
    try:
        app()
    except InputError as error:
        print(f"tidegauge: {error}", file=sys.stderr)
        raise SystemExit(2) from None
