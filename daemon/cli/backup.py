"""`tidegauge backup`."""

from pathlib import Path
from typing import Annotated

import typer

from tidegauge.cli.run import ConfigFile, StateDir, state_folder


def command(
    target: Annotated[Path, typer.Argument(metavar="TARGET", help="A new or empty folder.")],
    config: ConfigFile = None,
    state_dir: StateDir = None,
) -> None:
    """Copy and verify the daemon's state, while it runs or not. The copy is a state folder too."""
    from tidegauge.cluster.backup import copy_cluster
    from tidegauge.store.backup import back_up
    from tidegauge.store.folder import CLUSTER

    folder = state_folder(config, state_dir)
    back_up(folder, target, copy_cluster if (folder / CLUSTER).exists() else None)
    print(f"Copied {folder} to {target}, and verified the copy.")
