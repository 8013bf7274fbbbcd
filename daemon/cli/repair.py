"""`tidegauge repair`."""

from tidegauge.cli.run import ConfigFile, StateDir, state_folder
from tidegauge.errors import InputError


def command(config: ConfigFile = None, state_dir: StateDir = None) -> None:
    """Set aside the damaged parts of a stopped daemon's state, so that it can start from the rest."""
    from tidegauge.store.folder import locked
    from tidegauge.store.repair import repair

    folder = state_folder(config, state_dir)
    if not folder.is_dir():
        raise InputError(f"{folder} holds no state: give the daemon's --state-dir")
    with locked(folder):
        for step in repair(folder):
            print(step)
    print(f"A daemon can start from {folder}.")
