"""The current and the released manual's examples run, links resolve, and the API reference is up to date."""

import importlib.util
import re
import runpy
import sys
from collections import defaultdict
from functools import partial

import pytest

from queuegym.envs.cluster import simulator
from queuegym.evaluation import registry

from manual import PAGES, ROOT, read_examples, write_script

MAX_TRAINING_STEPS, TRAINING_JOB_COUNT = 4096, 3000  # test_examples.py checks that training converges
RELEASED_PAGES = sorted((ROOT / "tests" / "data" / "released_examples").iterdir())


@pytest.fixture
def run_examples(tmp_path, monkeypatch):
    """Return a function that runs a page's examples in order, as one module, with an empty agent registry."""

    def run_page(page):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(registry, "_registered", defaultdict(dict))
        path = write_script(page, tmp_path)
        if ".learn(" in path.read_text():
            from sb3_contrib import MaskablePPO

            monkeypatch.setattr(
                simulator, "generate_workload", partial(simulator.generate_workload, TRAINING_JOB_COUNT)
            )
            learn = MaskablePPO.learn
            monkeypatch.setattr(MaskablePPO, "learn", lambda model, steps: learn(model, min(steps, MAX_TRAINING_STEPS)))
        spec = importlib.util.spec_from_file_location(path.stem, path)
        monkeypatch.setitem(sys.modules, spec.name, importlib.util.module_from_spec(spec))
        spec.loader.exec_module(sys.modules[spec.name])

    return run_page


@pytest.mark.parametrize("page", list(filter(read_examples, PAGES)), ids=lambda page: page.stem)
def test_current_examples_run(run_examples, page):
    run_examples(page)


@pytest.mark.parametrize("page", RELEASED_PAGES, ids=lambda page: page.stem)
def test_released_examples_run_unchanged(run_examples, page):
    examples = read_examples(page)
    assert examples
    # An example may use the variables of earlier ones, so it is a duplicate only if they are identical too.
    if any(read_examples(current_page)[: len(examples)] == examples for current_page in PAGES):
        pytest.skip("test_current_examples_run covers identical examples")
    run_examples(page)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_resolve_to_files_and_headings(page):
    for file_name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file_name if file_name else page
        assert target.exists(), file_name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_api_reference_matches_docstrings():
    expected = runpy.run_path(str(ROOT / "docs" / "generate_api.py"))["render_page"]()
    assert (ROOT / "docs" / "api.md").read_text() == expected, "docs/api.md is stale: run `python docs/generate_api.py`"
