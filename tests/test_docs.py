import re
import shlex
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import sbmlabc as abc
from sbmlabc.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_runs_and_the_links_lead_somewhere(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text(encoding="utf-8"), {}
    for kind, file, block in re.findall(r"```(\w+)(?: file=(\S+))?\n(.*?)```", text, re.DOTALL):
        if file:
            Path(file).write_text(block, encoding="utf-8")
        elif kind == "python":
            exec(block, names)
        elif kind == "sh" and page.name == "tutorial.md":
            assert not any(main(shlex.split(line)[1:]) for line in block.splitlines())
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", k).lower().replace(" ", "-") for k in headings]


def test_the_api_page_has_every_name():
    text = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    assert set(abc.__all__) <= set(re.findall(r"`(\w+)", text))


def outputs_of(book, folder):
    NotebookClient(book, timeout=300, resources={"metadata": {"path": folder}}).execute()
    return [each for cell in book.cells for each in cell.get("outputs", ())]


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.ipynb")), ids=lambda path: path.stem)
def test_the_notebooks_show_tables_pictures_and_progress(path, tmp_path):
    outputs = outputs_of(nbformat.read(path, 4), tmp_path)
    shown = [each.get("data", {}) for each in outputs]
    assert sum("image/png" in each for each in shown) >= 3
    assert sum("<table" in each.get("text/html", "") for each in shown) >= 3
    streams = [each for each in outputs if each.output_type == "stream"]
    assert streams and {each.name for each in streams} == {"stdout"}


def test_interrupting_a_cell_keeps_the_finished_generations(tmp_path):
    code = """
import os, signal, time
import sbmlabc as abc

def objective(theta):
    time.sleep(0.11)
    if abs(theta).mean() < 0.1:
        os.kill(os.getpid(), signal.SIGINT)
    return abs(theta[:, 0])

result = abc.abc_smc(objective, abc.Prior(a=abc.Normal(0, 1)), epsilon=1e-6, seed=1)
result.stop_reason, len(result.populations) > 2, bool(result.distances.max() < 0.5)
"""
    book = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    *streams, value = outputs_of(book, tmp_path)
    assert value.data["text/plain"] == "('interrupted', True, True)"
    printed = "".join(each.text for each in streams)
    assert re.search(
        r"generation [1-9], epsilon [\d.]+, \d+% accepted.*at least \d\d:\d\d left", printed
    )
