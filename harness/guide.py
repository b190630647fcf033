"""Runs the code blocks of a page in docs/ against a fleet, as a reader would."""

import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from harness.fleet import BALLAST, Fleet
from harness.process import Process
from harness.workspace import ROOT, new_folder

HEADING_OR_BLOCK = re.compile(r"^#+ ([^\n]*)$|^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
ENDLESS = re.compile(r"ballast (serve|proxy)\b|ballast .*--(watch|follow)\b")


@dataclass(frozen=True)
class Block:
    heading: str
    language: str
    text: str

    @property
    def commands(self) -> list[str]:
        lines = self.text.replace("\\\n", "").splitlines() if self.language == "sh" else []
        return [line for line in lines if line.strip() and not line.startswith("#")]


def blocks(markdown: str) -> Iterator[Block]:
    heading = ""
    for found in HEADING_OR_BLOCK.finditer(markdown):
        if found[1] is None:
            yield Block(heading, found[2], found[3])
        else:
            heading = found[1]


class Guide:
    """Each shard of the fleet is `service=NAME`, and `ballast` answers yes to its questions.

    `replace` maps other text of the page, such as an address, to what stands for it here.
    """

    def __init__(self, page: str, fleet: Fleet, replace: Mapping[str, object] | None = None):
        text = (ROOT / "docs" / page).read_text()
        for old, new in (replace or {}).items():
            if old not in text:
                raise AssertionError(f"{page} does not say {old!r}")
            text = text.replace(old, str(new))
        self._blocks = list(blocks(text))
        self._fleet = fleet

        tools = new_folder("guide")
        (tools / "ballast").write_text(f'#!/bin/sh\nexec {shlex.quote(str(BALLAST))} "$@" --yes\n')
        (tools / "ballast").chmod(0o755)
        (tools / "services").write_text("".join(
            "\n".join([f"[{name}]", *shard.url.split(), ""])
            for name, shard in fleet.shards.items()))
        # Addresses that name a service reach the catalog, so later commands need the file too.
        fleet.env["PGSERVICEFILE"] = str(tools / "services")
        self._env = {**fleet.env, "PATH": f"{tools}:{fleet.env['PATH']}"}

    def run(self, *headings: str) -> str:
        """Follows the blocks right under these headings, or all, and gives what was printed.

        Each line of a `sh` block must exit 0; one that never ends must print something, and is
        left running. A block that begins `# NAME.EXT` is saved as that file. An `sql` block that
        begins `-- on every shard` or `-- on shard NAME` runs there. Others are only for reading.
        """
        if missing := set(headings) - {block.heading for block in self._blocks}:
            raise AssertionError(f"no code block under {missing}")
        return "".join(self._follow(block) for block in self._blocks
                       if not headings or block.heading in headings)

    def _follow(self, block: Block) -> str:
        if name := re.match(r"# (\S+\.\w+)\n", block.text):
            (self._fleet.folder / name[1]).write_text(block.text)
        elif block.text.startswith("-- on every shard"):
            self._fleet.everywhere(block.text)
        elif shard := re.match(r"-- on shard (\w+)", block.text):
            self._fleet[shard[1]].sql(block.text)
        else:
            return "".join(map(self._type, block.commands))
        return ""

    def _type(self, line: str) -> str:
        endless = ENDLESS.search(line.split(" #")[0])
        process = Process(["bash", "-eo", "pipefail", "-c", f"exec {line}" if endless else line],
                          self._env, self._fleet.folder)
        self._fleet.processes.append(process)
        if endless:
            process.wait_until(lambda: process.stdout, "printing")
        if not endless or not process.running:
            process.wait()
        return process.stdout + process.stderr
