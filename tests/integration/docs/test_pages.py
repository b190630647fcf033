"""What can be checked of the pages without a fleet."""

import re

from harness.guide import blocks
from harness.workspace import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("spec/*.md")]
FENCED = re.compile(r"^```.*?^```$", re.MULTILINE | re.DOTALL)


def prose(page):
    return FENCED.sub("", page.read_text())


def links(page):
    return re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))


def anchors(page):
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)}


def test_every_link_leads_somewhere():
    found = [(page, page.parent / path if path else page, anchor)
             for page in PAGES for path, anchor in links(page)]
    assert len(found) > 50
    assert [f"{page.name}: {target.name}#{anchor}" for page, target, anchor in found
            if not target.exists() or anchor and anchor not in anchors(target)] == []


def test_the_readme_lists_every_page():
    listed = {path for path, _ in links(ROOT / "README.md")}
    assert {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")} - listed == set()


def test_the_reference_is_current(ask):
    assert (ROOT / "docs/reference.md").read_text() == ask("reference"), 'Run "./run docs".'


def test_every_command_and_option_that_a_page_names_exists(reference):
    commands = reference["commands"]
    groups = {name.split()[0] for name in commands} - set(commands)
    wrong, seen = [], 0
    for page in PAGES:
        lines = [line for block in blocks(page.read_text()) for line in block.commands]
        for text in lines + re.findall(r"`([^`]+)`", prose(page)):
            for call in re.findall(r"(?:^|[;&|] )ballast ([a-z][^;&|#>\\]*)", text):
                seen += 1
                words = call.split()
                name = " ".join(words[:2] if words[0] in groups else words[:1])
                if name in commands:
                    known = {"--help", *reference["options"], *commands[name]["options"]}
                    wrong += [f"{page.name}: {name} {word}" for word in words
                              if word.startswith("--") and word.split("=")[0] not in known]
                elif name not in groups:
                    wrong.append(f"{page.name}: {name}")
    assert seen > 100 and wrong == []
