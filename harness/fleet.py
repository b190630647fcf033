"""Shards, their ballast.toml, and the ballast program pointed at them."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from harness.database import Database
from harness.process import Process, Result
from harness.workspace import ROOT, clean_environment, new_folder

BALLAST = Path(os.environ.get("BALLAST_BINARY", ROOT / "build" / "ballast")).resolve()


def _toml(values: Mapping[str, object]) -> str:
    # JSON's strings, numbers and arrays are TOML's too.
    return "".join(f"{json.dumps(name, ensure_ascii=False)} = "
                   f"{json.dumps(value, ensure_ascii=False)}\n" for name, value in values.items())


class Fleet:
    def __init__(self, shards: Mapping[str, Database], catalog: Database | None = None) -> None:
        self.shards = dict(shards)
        self.catalog = catalog or next(iter(self.shards.values()))
        self.folder = new_folder("fleet")  # Where ballast runs.
        self.config = self.folder / "ballast.toml"
        self.env = clean_environment()
        self.processes: list[Process] = []

    def __getitem__(self, shard: str) -> Database:
        return self.shards[shard]

    def everywhere(self, statements: str) -> None:
        for shard in self.shards.values():
            shard.sql(statements)

    def configure(self, tables: Mapping[str, str | Sequence[str]],
                  owns: Mapping[str, Sequence[str]] | None = None,
                  *, key: Mapping[str, object] | None = None, shards: Iterable[str] | None = None,
                  extra: Mapping[str, Mapping[str, object]] | None = None,
                  file: str = "ballast.toml", **top: object) -> None:
        """Writes ballast.toml, listing `shards`, or else those in `owns`, or else all.

        `extra` adds fields to shards by name, and `top` holds fields such as `placement`.
        """
        text = _toml({"catalog": self.catalog.url, **top})
        text += f"\n[key]\n{_toml(key or {'hash': 'none'})}\n[tables]\n{_toml(tables)}"
        for name in shards or owns or self.shards:
            fields: dict[str, object] = {"name": name, "url": self[name].url}
            if owns and name in owns:
                fields["owns"] = list(owns[name])
            if extra and name in extra:
                fields.update(extra[name])
            text += f"\n[[shards]]\n{_toml(fields)}"
        (self.folder / file).write_text(text)

    def init(self, *args: Any, **kwargs: Any) -> None:
        """`configure` with these arguments, then `ballast init`."""
        self.configure(*args, **kwargs)
        self.run("init")

    def set(self, **settings: object) -> None:
        for name, value in settings.items():
            self.run("config", "set", name, value)

    def spawn(self, *args: object, fault: str = "", yes: bool = True) -> Process:
        """Starts ballast in the background, with BALLAST_FAULT set to `fault`."""
        command = [str(BALLAST), *map(str, args), *(["--yes"] if yes else [])]
        env = {**self.env, **({"BALLAST_FAULT": fault} if fault else {})}
        self.processes.append(Process(command, env, self.folder))
        return self.processes[-1]

    def run(self, *args: object, check: bool = True, fault: str = "", yes: bool = True,
            timeout: float = 120) -> Result:
        return self.spawn(*args, fault=fault, yes=yes).wait(check, timeout)

    def json(self, *args: object) -> Any:
        return self.run(*args, "--json").json

    def fails(self, *args: object, yes: bool = True) -> str:
        """Requires exit status 1, and gives all that was printed."""
        result = self.run(*args, check=False, yes=yes)
        if result.returncode != 1:
            raise AssertionError(f"{args} exited {result.returncode}, not 1:\n"
                                 f"{result.stdout}{result.stderr}")
        return result.stdout + result.stderr

    def owners(self, keys: Iterable[object]) -> dict[str, str]:
        """The shard that the map names for each key, by the key's text."""
        key_type = self.catalog.value("SELECT proargtypes[0]::regtype::text FROM pg_proc "
                                      "WHERE oid = 'ballast.locate'::regproc")
        return dict((key, shard) for key, shard in self.catalog.sql(
            f"SELECT key, ballast.locate(key::{key_type}) FROM unnest(%s::text[]) key",
            [str(key) for key in keys]))

    def owner(self, key: object) -> str:
        return self.owners([key])[str(key)]
