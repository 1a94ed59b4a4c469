import re
import shlex
from pathlib import Path

import pytest

from tests.support.commands import run

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^(<!-- not run -->\n)?```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def name(page):
    return page.relative_to(ROOT).as_posix()


def examples(page):
    blocks = BLOCK.findall(page.read_text(encoding="utf-8"))
    return [(kind, code) for marked, kind, code in blocks if not marked and kind != "text"]


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    variables = {}
    for kind, code in examples(page):
        if kind == "python":
            exec(compile(code, name(page), "exec"), variables)
            continue
        assert kind == "sh", "A block is python, sh or text."
        for line in code.splitlines():
            program, *arguments = shlex.split(line, comments=True)
            assert program == "harmonium", "Put <!-- not run --> above other programs."
            run(shlex.join(arguments))


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
