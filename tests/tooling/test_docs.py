import re

import pytest
import torch
from support import ROOT

import cudacourse


def run_samples(page, names, on_ranks=False):
    """The samples that use a mesh need a process group."""
    samples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.S)
    samples = [sample for sample in samples if ("mesh" in sample) == on_ranks]
    assert samples
    for sample in samples:
        exec(sample, {"torch": torch, "cudacourse": cudacourse, **names})


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/accelerate.md",
        "docs/evolve.md",
        "docs/operators.md",
        "docs/large-data.md",
    ],
)
def test_python_samples_run(page, device):
    run_samples(page, {"device": device})


def run_on_a_mesh(mesh):
    run_samples("docs/large-data.md", {"mesh": mesh}, on_ranks=True)


def test_samples_with_a_mesh_run(ranks):
    ranks.run(run_on_a_mesh)
