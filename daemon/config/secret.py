"""A password or token. The config file says where it is, and never holds it."""

import os
from pathlib import Path
from typing import Self

from pydantic import PrivateAttr, SecretStr, model_validator

from tidegauge.config.fields import Section


class Secret(Section):
    """Written `{file: /run/secrets/token}` or `{env: TOKEN}`. It is read at start and at each reload."""

    file: Path | None = None
    """A file that holds the secret. White space around it is ignored."""
    env: str | None = None
    """An environment variable that holds the secret."""
    _value: SecretStr = PrivateAttr()

    @model_validator(mode="before")
    @classmethod
    def _not_in_place(cls, given: object) -> object:
        if not isinstance(given, dict | Secret):
            raise ValueError("a secret is never written in the config: use {file: PATH} or {env: VARIABLE}")
        return given

    @model_validator(mode="after")
    def _read(self) -> Self:
        if (self.file is None) == (self.env is None):
            raise ValueError("a secret needs exactly one of `file` and `env`")
        place = f"the file {self.file}" if self.file else f"the environment variable {self.env}"
        try:
            text = self.file.read_text(encoding="utf-8-sig") if self.file else os.environ.get(self.env or "", "")
        except OSError as error:
            raise ValueError(f"cannot read {place}: {error.strerror}") from None
        except UnicodeError:
            raise ValueError(f"{place} is not UTF-8 text") from None
        if not text.strip():
            raise ValueError(f"{place} is empty or not set")
        if not text.strip().isprintable():
            raise ValueError(f"{place} must hold one line of text")
        self._value = SecretStr(text.strip())
        return self

    def reveal(self) -> str:
        return self._value.get_secret_value()
