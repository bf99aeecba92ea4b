import itertools

import pytest
import skimage
import torch
from support import FLOATS, name_of, random, wide
from table import ROWS, check
from table.stencil import MODES
from torch.testing import assert_close

import cudacourse


def check_with_gradients(x, y, **options):
    """The range puts C2 near the variance of the pixels, so that no window is ill conditioned."""
    inputs = [each.requires_grad_() for each in (x, y)]
    exact = [wide(each).requires_grad_() for each in inputs]
    scores = check("ssim", *inputs, data_range=30.0, **options)
    seeds = torch.randn_like(scores) * x[0].numel()
    expected = ROWS["ssim"].reference(*exact, data_range=30.0, **options)
    pairs = zip(
        torch.autograd.grad(scores, inputs, seeds),
        torch.autograd.grad(expected, exact, wide(seeds)),
        strict=True,
    )
    for actual, wanted in pairs:
        eps = torch.finfo(actual.dtype).eps + 30 * torch.finfo(scores.dtype).eps
        assert (wide(actual) - wanted).abs().max() <= eps * wanted.abs().max()


@pytest.mark.parametrize("name", ["astronaut", "camera", "coffee"])
def test_photographs_score_as_in_scikit_image(name, device):
    photo = torch.from_numpy(getattr(skimage.data, name)()).float()
    photo = torch.atleast_3d(photo).permute(2, 0, 1)[None]  # channels last
    blurred = cudacourse.stencil(photo, torch.ones(5, 5) / 25, "reflect")
    for other in (blurred, photo + 20 * torch.randn_like(photo), photo.roll(2, -1), 255 - photo):
        expected = skimage.metrics.structural_similarity(
            *(each[0].double().numpy() for each in (photo, other)),
            data_range=255,
            channel_axis=0,
            gaussian_weights=True,
            use_sample_covariance=False,
        )
        for dtype, tolerance in [(torch.float32, 2e-5), (torch.float64, 1e-12)]:
            score = cudacourse.ssim(
                photo.to(device, dtype), other.to(device, dtype), data_range=255
            )
            assert score.item() == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("window", [1, 3, 11, 13, 31])
@pytest.mark.parametrize("mode", [*MODES, "valid,replicate", "reflect,constant"])
def test_each_mode_and_window(mode, window, device):
    shapes = [(33, 31), (40, 270)] if "valid" in mode else [(1, 2), (3, 1), (6, 9), (40, 270)]
    for shape in shapes:
        x, y = random((2, 2, 2, *shape), torch.float64, device)
        check_with_gradients(x, y, window=window, sigma=window / 4, mode=mode)


@pytest.mark.parametrize("mode", ["valid", "replicate"])
def test_sizes_around_strips(mode, device):
    shapes = [(13, width) for width in (22, 23, 236, 237, 246, 247, 256, 257, 473)]
    for shape in [*shapes, (17, 12), (385, 12), (801, 12)]:
        check_with_gradients(*random((2, 1, 1, *shape), device=device), mode=mode)


@pytest.mark.gpu
def test_tall_strips_that_fill_the_device():
    x, y = random((2, 1, 1, 768, 11), device="cuda")
    gradients = []
    for copies in (1, 1320):
        many = x.expand(copies, -1, -1, -1).requires_grad_()
        scores = cudacourse.ssim(many, y.expand_as(many), mode="replicate")
        gradients.append((scores[-1], torch.autograd.grad(scores.sum(), many)[0][-1]))
    assert_close(*gradients, rtol=1e-6, atol=0)


@pytest.mark.parametrize("first", FLOATS, ids=name_of)
def test_each_image_has_its_own_dtype(first, device):
    for second, window in itertools.product(FLOATS, (11, 15)):
        x, y = (random((1, 2, 20, 21), dtype, device) for dtype in (first, second))
        check_with_gradients(x, y, window=window)


def test_equal_images_score_exactly_one_and_have_no_gradient(device):
    x = torch.rand(3, 3, 70, 90, device=device, requires_grad=True)
    scores = cudacourse.ssim(x, x.detach())
    assert scores.tolist() == [1, 1, 1]
    assert not torch.autograd.grad(scores.sum(), x)[0].any()


def test_more_images_than_a_grid_dimension_holds(device):
    check_with_gradients(*random((2, 70_000, 1, 3, 4), torch.float64, device), window=3)


def test_a_nan_stays_in_its_own_image(device):
    x, y = torch.rand(2, 3, 1, 30, 30, device=device)
    x[1, 0, 15, 15] = torch.nan
    scores = cudacourse.ssim(x.requires_grad_(), y)
    assert scores.isnan().tolist() == [False, True, False]
    assert torch.autograd.grad(scores.sum(), x)[0].isnan().flatten(1).any(1).tolist() == [0, 1, 0]


def test_only_the_inputs_are_kept_for_the_gradient(device):
    x, y = (torch.rand(1, 3, 20, 20, device=device, requires_grad=True) for _ in range(2))
    kept = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t.data_ptr()), print):
        cudacourse.ssim(x, y)
    assert kept == [x.data_ptr(), y.data_ptr()]


def test_a_tangent_of_float16_does_not_underflow(device):
    x, y = torch.rand(2, 1, 1, 600, 600, device=device).half()
    tangents = [
        torch.func.jvp(lambda x: cudacourse.ssim(x, y), (start,), (y.to(start.dtype),))[1]
        for start in (x, x.float())
    ]
    assert_close(*tangents)


def scores_and_gradients(function, x, y, **options):
    x, y = (each.detach().requires_grad_() for each in (x, y))
    scores = function(x, y, **options)
    return [wide(each) for each in (scores, *torch.autograd.grad(scores.sum(), (x, y)))]


def fields(*shape):
    """What the images of each pair have in common. No pivot suits all of the later ones."""
    flat, columns = torch.zeros(shape), torch.arange(shape[-1])
    return {
        "temperatures": flat + 290,
        "a level for each channel": flat + torch.tensor([-500, 290])[:, None, None],
        "land and sea": flat + 290 * (columns > shape[-1] // 3),
        "an outlier in the middle": (flat + 290).index_fill(-1, columns[[shape[-1] // 2]], 0),
        "a slope": flat + 290 + columns / 4,
    }


@pytest.mark.parametrize("field", fields(1, 2, 1, 1))
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((48, 48), {}),
        ((20, 300), {"mode": "constant"}),
        ((30, 40), {"mode": "replicate,circular", "window": 5}),
        ((30, 40), {"mode": "reflect,symmetric", "window": 15}),
    ],
    ids=str,
)
@pytest.mark.parametrize("texture", [1, 0.01])
def test_pixels_far_from_zero_lose_no_digits(field, shape, options, texture, device):
    shape = (2, 2, *shape)
    x = fields(*shape)[field] + texture * torch.randn(shape)
    y = x + 0.03 * torch.randn(shape)
    scores, *gradients = scores_and_gradients(
        cudacourse.ssim, x.to(device), y.to(device), **options
    )
    exact, *wanted = scores_and_gradients(ROWS["ssim"].reference, x.double(), y.double(), **options)
    assert_close(scores, exact, rtol=0, atol=2e-5)
    for found, expected in zip(gradients, wanted, strict=True):
        assert (found - expected).norm() <= 2e-3 * expected.norm()


def test_no_score_is_above_one(device):
    x = (1000 * torch.rand(500, 1, 1, 1) + torch.zeros(12, 12)).to(device)
    y = x + 1e-4 * torch.randn_like(x)
    for mode in ("valid", "constant"):
        assert cudacourse.ssim(x, y, mode=mode).max() <= 1


def test_float64_far_from_zero(device):
    x, y = random((2, 1, 1, 20, 20), torch.float64, device)
    far = [each + 2.0**30 for each in (x, x + y / 30)]
    near = [each - 2.0**30 + 2.0**16 for each in far]
    assert_close(cudacourse.ssim(*far), cudacourse.ssim(*near), rtol=1e-12, atol=0)
