"""Read a config file, and report every error with its line."""

from pathlib import Path

import yaml
from pydantic import ValidationError

from tidegauge.config import Config
from tidegauge.errors import InputError


def load_config(path: Path | str | None, timezone: str | None = None) -> Config:
    """The defaults when there is no path. `timezone` overrides the file's."""
    try:
        keys = yaml.safe_load(Path(path).read_bytes()) or {} if path else {}
        return Config.model_validate(keys | {"timezone": timezone} if timezone and isinstance(keys, dict) else keys)
    except (OSError, yaml.YAMLError, ValidationError) as error:
        raise InputError(f"{path}: {error}") from None
