import math

import pytest
import scipy.ndimage
import torch
from assertions import assert_same_bits
from support import deterministic, misaligned, name_of, random, wide
from table import ROWS, check
from table.stencil import MODES, SCIPY_MODES
from torch.nn import functional
from torch.testing import assert_close

import cudacourse

EDGES = MODES[:-1]
SCIPY = SCIPY_MODES | {"constant": "grid-constant", "circular": "grid-wrap"}


def turn(degrees, scale=1.0, shift=(0.3, -0.2), device="cpu"):
    cos, sin = (scale * f(math.radians(degrees)) for f in (math.cos, math.sin))
    rows = [[cos, -sin, shift[0]], [sin, cos, shift[1]]]
    return torch.tensor(rows, dtype=torch.float64, device=device)


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear"])
@pytest.mark.parametrize("mode", EDGES)
def test_as_scipy(mode, interpolation, device):
    x = random((1, 1, 23, 31), torch.float64)
    for matrix in (turn(37), turn(200, 0.4, (9.1, 4.2)), turn(-80, 3.1, (-20.3, 70.6))):
        expected = scipy.ndimage.affine_transform(
            x[0, 0].numpy(),
            matrix[[1, 0]][:, [1, 0, 2]].numpy(),
            output_shape=(40, 35),
            order=int(interpolation == "bilinear"),
            mode=SCIPY[mode],
            cval=2.5,
        )
        out = cudacourse.warp_affine(
            x.to(device), matrix.to(device), (40, 35), mode, 2.5, interpolation
        )
        assert_close(out[0, 0].cpu(), torch.from_numpy(expected))


@pytest.mark.parametrize(
    ("mode", "padding"), [("constant", "zeros"), ("replicate", "border"), ("reflect", "reflection")]
)
def test_values_and_gradients_as_grid_sample(mode, padding, device):
    x = random((2, 3, 37, 70), torch.float64, device).requires_grad_()
    matrix = torch.stack([turn(37), turn(-100, 1.7, (20.2, 50.1))]).to(device).requires_grad_()
    rows, columns = torch.meshgrid(torch.arange(37), torch.arange(70), indexing="ij")
    pixels = torch.stack([columns, rows, torch.ones_like(rows)], -1).to(x)
    grid = pixels @ matrix.mT[:, None] / x.new_tensor([69, 36]) * 2 - 1
    expected = functional.grid_sample(x, grid, padding_mode=padding, align_corners=True)
    out, seed = cudacourse.warp_affine(x, matrix, mode=mode), torch.randn_like(x)
    assert_close(out, expected)
    assert_close(*(torch.autograd.grad(y, (x, matrix), seed) for y in (out, expected)))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=name_of)
@pytest.mark.parametrize("channels", [1, 2, 3, 7])
def test_sizes_around_tiles(channels, dtype, device):
    x = random((2, channels, 150, 140), dtype, device)
    for matrix in (
        turn(20, shift=(40.3, 9.9)),
        turn(125, 0.3, (70, 70)),
        turn(0, 5),
        turn(270, 2, (3, 139)),
    ):
        for size in [(1, 1), (7, 33), (31, 32), (65, 63)]:
            check("warp_affine", x, matrix.to(device), size, value=-1.0)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64], ids=name_of)
@pytest.mark.parametrize("channels", [8, 16, 24, 26])
def test_channels_last_has_the_bits_of_planes(channels, dtype, device):
    x = random((2, 37, 50, channels), dtype, device).movedim(3, 1)
    x[0, 1, 20, 20] = torch.nan
    for mode in EDGES:
        for matrix in (turn(20, shift=(4.3, 9.9)), turn(125, 0.3, (20, 20)), turn(0, 5)):
            found = [
                cudacourse.warp_affine(each, matrix.to(device), (33, 47), mode, -1.0).nan_to_num(9)
                for each in (x, x.contiguous())
            ]
            assert_same_bits(*found)


@pytest.mark.parametrize("channels", [2, 14, 25])
def test_a_large_batch_has_the_bits_of_its_parts(channels, device):
    x = random((12_600 // channels, channels, 20, 20), torch.float16, device)
    matrix = turn(30, 2, (9, -9)).to(device)
    parts = [cudacourse.warp_affine(part, matrix, (9, 11)) for part in x.chunk(4)]
    assert_same_bits(cudacourse.warp_affine(x, matrix, (9, 11)), torch.cat(parts))


def test_a_tile_that_only_touches_the_image_is_not_all_fill(device):
    x = torch.ones(1, 1, 4, 4, device=device)
    for step, shift, pixel, value in [
        (1, -31.5, 31, 2),
        (1, 3.5, 0, 2),
        (2.0**70, -31 * 2.0**70, 31, 1),
    ]:
        matrix = x.new_tensor([[step, 0, shift], [0, 1, 0]])
        expected = [value if i == pixel else 3 for i in range(32)]
        assert cudacourse.warp_affine(x, matrix, (1, 32), value=3.0).flatten().tolist() == expected


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear"])
@pytest.mark.parametrize("size", [4, 100])
def test_the_identity_changes_nothing(size, interpolation, device):
    x = torch.arange(1.0 * size * size, device=device).view(1, 1, size, size)
    x[0, 0, size // 2, 1:3] = torch.tensor([torch.inf, -torch.inf])
    x[0, 0, size // 2 + 1, size // 2] = torch.nan
    eye = torch.eye(2, 3, dtype=torch.int64, device=device)
    out = cudacourse.warp_affine(x, eye, value=torch.nan, interpolation=interpolation)
    assert_close(out, x, rtol=0, atol=0, equal_nan=True)


def test_nearest_rounds_a_half_up(device):
    x = torch.arange(4.0, device=device).view(1, 1, 1, 4)
    out = cudacourse.warp_affine(x, turn(0, 1, (-0.5, 0), device), (1, 5), "constant", 9, "nearest")
    assert out.flatten().tolist() == [0, 1, 2, 3, 9]


@pytest.mark.parametrize("mode", EDGES)
def test_points_that_are_far_away_or_not_finite(mode, device):
    x = random((1, 2, 5, 6), device=device).requires_grad_()
    for far in (1e9 + 0.25, -(2.0**40), 1e18):
        check("warp_affine", x, turn(0, 1, (far, -far), device), mode=mode, value=0.1)
    for wild in (math.nan, math.inf, -math.inf):
        matrix = turn(10, 1, (wild, 0.3), device).requires_grad_()
        out = cudacourse.warp_affine(x, matrix, mode=mode, value=0.1)
        assert (out == 0.1).all()
        assert not any(g.any() for g in torch.autograd.grad(out.sum(), (x, matrix)))


def test_more_images_than_a_grid_dimension_holds(device):
    check("warp_affine", random((70_000, 1, 2, 3), device=device), turn(30, device=device))


def test_a_repeatable_gradient_of_more_images_than_are_listed_at_once(device):
    x = random((5, 1, 40, 50), device=device).requires_grad_()
    matrix = torch.stack([turn(10 * n, 0.03, (9, 9), device) for n in range(5)])
    out = cudacourse.warp_affine(x, matrix, (1400, 1400))
    (usual,) = torch.autograd.grad(out, x, out.detach(), retain_graph=True)
    with deterministic():
        again = [torch.autograd.grad(out, x, out.detach(), retain_graph=True)[0] for _ in range(2)]
    assert_same_bits(*again)
    assert (again[0] - usual).norm() < 1e-5 * usual.norm()


def test_nearest_has_a_gradient_for_x_alone_and_texture_has_none(device):
    x, matrix = random((1, 1, 8, 8), device=device).requires_grad_(), turn(30, device=device)
    exact = wide(x).requires_grad_()
    cudacourse.warp_affine(x, matrix, interpolation="nearest").sum().backward()
    ROWS["warp_affine"].reference(exact, wide(matrix), interpolation="nearest").sum().backward()
    assert torch.equal(wide(x.grad), exact.grad)
    with pytest.raises(RuntimeError, match="'texture' has no derivative"):
        cudacourse.warp_affine(x, matrix, interpolation="texture").sum().backward()
    with pytest.raises(RuntimeError, match="'nearest' has no derivative by matrix"):
        cudacourse.warp_affine(x, matrix.requires_grad_(), interpolation="nearest").sum().backward()


def check_texture(x, matrix, mode="constant"):
    """Each of two weights may be off by 2^-9, and the filter rounds their products too."""
    out = cudacourse.warp_affine(x, matrix, None, mode, 0.5, "texture")
    assert_close(out, cudacourse.warp_affine(x, matrix, None, mode, 0.5), rtol=0, atol=2**-7)
    return out


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32], ids=name_of)
@pytest.mark.parametrize("mode", EDGES)
def test_texture_of_any_width_and_layout(mode, dtype, device):
    for width in (1, 7, 64, 100):
        x = torch.rand(2, 3, 19, width, device=device).to(dtype)
        matrix = torch.stack([turn(17, 0.9), turn(-5, 1.2)]).to(device)
        for view in (x, misaligned(x), x[..., :50], x.to(memory_format=torch.channels_last)):
            check_texture(view, matrix, mode)


@pytest.mark.gpu
def test_more_rows_than_one_texture_holds():
    x = torch.rand(3, 5, 9001, 8, device="cuda")
    check_texture(x, turn(0.01, device="cuda"))


@pytest.mark.gpu
def test_texture_weights_have_eight_bits():
    x = torch.arange(8.0, device="cuda").expand(1, 1, 4, 8) % 2
    out = check_texture(x, turn(0, 1, (0.3, 0.5), "cuda"))
    assert out[0, 0, 1, 2] == round(0.3 * 256) / 256


@pytest.mark.gpu
def test_textures_outlive_their_kernels_under_load_and_do_not_leak():
    x, matrix = torch.rand(1, 1, 64, 64, device="cuda"), turn(30, device="cuda")
    expected = check_texture(x, matrix)
    outs = [torch.empty_like(x) for _ in range(100)]  # fills the allocator's cache
    outs.clear()
    torch.cuda._sleep(1_000_000_000)
    outs = [
        cudacourse.warp_affine(x, matrix, value=0.5, interpolation="texture") for _ in range(100)
    ]
    assert not torch.cuda.current_stream().query(), "the calls waited for the GPU"
    assert torch.ops.cudacourse._live_textures() >= 100
    assert all(torch.equal(out, expected) for out in outs)
    check_texture(x, matrix)
    assert torch.ops.cudacourse._live_textures() == 1


@pytest.mark.gpu
def test_texture_refuses_what_the_hardware_lacks_and_a_graph():
    x, matrix = torch.ones(1, 1, 4, 4, device="cuda"), turn(0, device="cuda")
    with pytest.raises(RuntimeError, match="needs x of float16 or float32, but it is bfloat16"):
        cudacourse.warp_affine(x.bfloat16(), matrix, interpolation="texture")
    with pytest.raises(RuntimeError, match="needs a height and width of at most 32768"):
        cudacourse.warp_affine(x.new_ones(1, 1, 1, 32769), matrix, interpolation="texture")
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        doubled = 2 * x
        with pytest.raises(RuntimeError, match="a CUDA graph cannot capture"):
            cudacourse.warp_affine(doubled, matrix, interpolation="texture")
