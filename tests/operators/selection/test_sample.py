"""sample, against a reference that sorts in float64."""

import pytest
import torch
from assertions import assert_stops_the_gpu
from scipy.stats import chisquare
from support import FLOATS, misaligned, name_of, random, reversed_dims
from table.selection import kept_probabilities

import cudacourse as c

INF, NAN = torch.inf, torch.nan
SETTINGS = [
    {},
    {"top_k": 50},
    {"top_p": 0.9},
    {"min_p": 0.02, "temperature": 1.7},
    {"top_k": 2000, "top_p": 0.95},
    {"top_k": 40, "top_p": 0.8, "min_p": 0.1, "temperature": 0.6},
    {"top_p": 0.0},
    {"top_p": 0.97, "temperature": 0.02},
    {"top_p": 0.5, "temperature": 30.0},
    {"top_k": 1},
    {"min_p": 1.0},
    {"temperature": 0.0},
]


def check(logits, **settings):
    """Each row's `uniform` is the middle of a token's share, of those that are wide enough."""
    on_cpu = {name: torch.as_tensor(v, dtype=torch.float64).cpu() for name, v in settings.items()}
    p = kept_probabilities(logits.cpu(), **on_cpu)
    p /= p.sum(-1, keepdim=True)
    tokens = torch.multinomial((p > 3e-6).double(), 1)
    uniform = (p.cumsum(-1) - p / 2).gather(-1, tokens)[:, 0]
    found = c.sample(logits, uniform=uniform.to(logits.device), **settings)
    assert found.tolist() == tokens[:, 0].tolist(), settings


@pytest.mark.parametrize("dtype", FLOATS, ids=name_of)
@pytest.mark.parametrize("length", [1, 2, 33, 1000, 4097, 50_257, 151_936])
def test_a_given_uniform_picks_the_references_token(dtype, length, device):
    logits = 3 * random((9, length), dtype)
    logits[1], logits[2] = logits[1].round(), logits[2].sort().values
    logits[3, 1::3], logits[4] = -INF, 0
    for settings in SETTINGS:
        check(logits.to(device), **settings)
    for layout in (misaligned, reversed_dims):
        check(layout(logits.to(device)), top_k=300, top_p=0.7)


def test_each_row_has_its_own_settings(device):
    rows = 300
    settings = {
        "temperature": torch.randint(3, (rows,)) * 0.75,
        "top_k": torch.tensor([0, 1, 30, 900, 9000])[torch.randint(5, (rows,))],
        "top_p": (1.5 * torch.rand(rows)).clamp_max(1),
        "min_p": (torch.rand(rows) - 0.8).clamp_min(0),
    }
    check(3 * random((rows, 5000), device=device), **{n: v.to(device) for n, v in settings.items()})


def test_a_rows_token_does_not_depend_on_the_batch(device):
    """Each `uniform` is on a boundary, where any change of rounding would show."""
    logits = random((1200, 3000))
    masses = kept_probabilities(logits, top_p=0.9).cumsum(1)
    logits, uniform = logits.to(device), (masses[:, 1500] / masses[:, -1]).to(device)
    together = c.sample(logits, top_p=0.9, uniform=uniform)
    alone = [c.sample(logits[i].clone(), top_p=0.9, uniform=uniform[i]) for i in range(100)]
    assert torch.equal(together[:100], torch.stack(alone))


@pytest.mark.parametrize("dtype", FLOATS, ids=name_of)
def test_rows_at_the_extremes(dtype, device):
    top = torch.finfo(dtype).max
    rows = [
        [0, NAN, 1, 2],
        [-INF, -INF, -INF, -INF],
        [-INF, 1, 1, -INF],
        [0, INF, 5, INF],
        [-top, -top, top, -INF],
    ]
    logits = torch.tensor(rows, dtype=dtype, device=device)
    for settings in ({}, {"top_k": 3, "top_p": 0.99}, {"temperature": 1e-300}):
        assert c.sample(logits, uniform=0, **settings).tolist() == [-1, -1, 1, 1, 2]
        assert c.sample(logits, uniform=1, **settings).tolist() == [-1, -1, 2, 3, 2]
    assert c.sample(logits, temperature=0).tolist() == [-1, -1, 1, 1, 2]
    assert c.sample(logits[2], temperature=1e300, uniform=0) == 1


def test_the_nucleus_ends_where_its_mass_is_reached(device):
    assert c.sample(torch.zeros(8, device=device), top_p=0.5, uniform=1) == 3


@pytest.mark.parametrize("settings", SETTINGS[:6], ids=str)
def test_the_distribution(settings, device):
    logits, draws = random(200), 100_000
    tokens = c.sample(logits.to(device).expand(draws, -1), **settings).cpu()
    counts, p = tokens.bincount(minlength=len(logits)), kept_probabilities(logits, **settings)
    assert not counts[p == 0].any()
    assert chisquare(counts[p > 0], draws * p[p > 0] / p.sum()).pvalue > 1e-3


def test_a_generator_repeats_and_moves_on(device):
    logits = torch.zeros(50, 1000, device=device)
    for function in (c.sample, torch.ops.cudacourse.sample):
        generator = torch.Generator(device).manual_seed(3)
        first, second = (function(logits, generator=generator) for _ in range(2))
        assert not torch.equal(first, second)
        assert torch.equal(first, function(logits, generator=generator.manual_seed(3)))


def test_vmap_and_the_compiler_draw_afresh(device):
    logits = torch.zeros(2, 50, 1000, device=device)
    assert not torch.equal(*torch.vmap(c.sample, randomness="different")(logits))
    assert torch.equal(*torch.vmap(c.sample, randomness="same")(logits))
    torch.compiler.reset()
    twice = torch.compile(
        lambda x, t: (c.sample(x, temperature=t), c.sample(x, temperature=t)),
        backend="inductor" if device == "cuda" else "aot_eager",
        fullgraph=True,
        dynamic=True,
    )
    with torch._dynamo.config.patch(error_on_recompile=True):
        for temperature in (0.7, 0.8, 0.9):
            assert not torch.equal(*twice(logits, temperature))


@pytest.mark.gpu
def test_a_decoding_step_replays_as_a_graph_with_fresh_randomness():
    embedding, token = random((5000, 8), device="cuda"), torch.zeros(16, device="cuda").long()
    top_p = torch.full((16,), 0.9, device="cuda")

    def step():
        return c.sample(embedding[token] @ embedding.T, temperature=4, top_k=100, top_p=top_p)

    step()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        drawn = step()
    seen = set()
    for _ in range(10):
        graph.replay()
        seen.add(tuple(drawn.tolist()))
    assert len(seen) == 10
    top_p.zero_()
    graph.replay()
    assert (drawn == (embedding @ embedding[0]).argmax()).all()


def test_a_setting_on_the_cpu_that_is_out_of_range_raises():
    with pytest.raises(RuntimeError, match="top_p must be from 0 to 1, but is 7"):
        c.sample(torch.ones(2, 5), top_p=torch.tensor([0.5, 7]))


@pytest.mark.gpu
def test_settings_out_of_range_stop_the_gpu():
    call = "cudacourse.sample(torch.ones(2, 5), top_p=torch.tensor([0.5, 7]))"
    assert_stops_the_gpu(call, "cudacourse::sample: a setting is out of range")
