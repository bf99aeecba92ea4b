import re

import pytest
import torch
from support import ROOT

import cudacourse

PAGES = sorted(str(p.relative_to(ROOT)) for p in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def run_samples(page, names, on_ranks=False):
    """The samples that use a mesh need a process group."""
    samples = re.findall(r"```python\n(.*?)```", read(page), re.S)
    samples = [sample for sample in samples if ("mesh" in sample) == on_ranks]
    assert samples
    for sample in samples:
        exec(sample, {"torch": torch, "cudacourse": cudacourse, **names})


@pytest.mark.parametrize("page", [page for page in PAGES if "```python" in read(page)])
def test_python_samples_run(page, device):
    run_samples(page, {"device": device})


def run_on_a_mesh(mesh):
    run_samples("docs/large-data.md", {"mesh": mesh}, on_ranks=True)


def test_samples_with_a_mesh_run(ranks):
    ranks.run(run_on_a_mesh)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", read(page), flags=re.S)
    for name, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = (ROOT / page).parent / name if name else ROOT / page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", read(target), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_index_names_every_operator():
    index = read("docs/operators.md")
    names = set(cudacourse.__all__) - {"built_with_cuda", "cmake_prefix_path", "explain"}
    assert [name for name in names if not re.search(rf"`{name}[`(]", index)] == []
