"""pipeline and mapped."""

import functools
import gc
import signal

import numpy as np
import pytest
import torch
from assertions import assert_same_bits
from support import LAYOUTS, REALS, ROOT, build_and_run, name_of, random
from torch.multiprocessing.reductions import StorageWeakRef

import cudacourse

X = torch.arange(60.0).view(20, 3)
CYCLES = 100_000_000  # for which a GPU sleeps: about 50 ms


@pytest.fixture
def pipeline(device):
    """Chunks of X have four rows."""
    return functools.partial(cudacourse.pipeline, devices=[device], chunk_bytes=48)


def test_events_and_buffers_on_a_simulated_device(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # or torch would pin memory through CUDA
    project, prefix = ROOT / "tests/simulated_device", cudacourse.cmake_prefix_path
    assert "128 settings pass" in build_and_run(project, "simulated_device", prefix, tmp_path)


@pytest.mark.parametrize("streams", [1, 2, 3, 8])
@pytest.mark.parametrize("rows", [0, 1, 4, 5, 19, 20])
def test_results_are_joined_on_the_host(rows, streams, pipeline, device):
    seen = []

    def fn(chunk):
        seen.append((len(chunk), chunk.device.type))
        return chunk.sum(1).double()

    result = pipeline(fn, X[:rows], streams=streams)
    assert_same_bits(result, X[:rows].sum(1).double())
    assert result.is_cpu and not result.is_pinned()
    assert seen == [(len(chunk), device) for chunk in X[:rows].split(4)]


@pytest.mark.parametrize("dtype", [*REALS, torch.complex64], ids=name_of)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_dtype_and_layout_in_and_out(dtype, layout, pipeline):
    x = random((23, 2, 3), dtype)
    out = layout(torch.zeros_like(x))
    assert pipeline(lambda chunk: chunk, layout(x), out=out) is out
    assert_same_bits(out, x)


def test_several_inputs_share_chunk_bytes_and_give_several_results(pipeline):
    a, b = pipeline(lambda x, y: (x + y, x.new_full((1,), len(x))), X, X.flip(0).numpy())
    assert torch.equal(a, X + X.flip(0))
    assert b.tolist() == [2] * 10


def test_a_row_larger_than_a_chunk_goes_alone(pipeline):
    assert pipeline(lambda x: torch.tensor([len(x)]), X, chunk_bytes=1).tolist() == [1] * 20


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: cudacourse.select_if(x, "gt", 30),
        lambda x: x[x[:, 0] < 15],
        lambda x: x[x[:, 0] % 7 > 1].repeat_interleave(2, 0),
        lambda x: x[:0],
    ],
)
def test_results_of_other_lengths(fn, pipeline):
    result = pipeline(fn, X)
    assert_same_bits(result, fn(X))
    assert result.untyped_storage().nbytes() == result.nbytes
    assert_same_bits(pipeline(fn, X, out=torch.empty_like(fn(X))), fn(X))


@pytest.mark.parametrize(("steps", "rows"), [(1, 1), (3, 2), (2, 7), (30, 4)])
def test_a_halo_gives_the_whole_stencil(steps, rows, pipeline, device):
    x, weights = random((25, 3)), random((3, 3)) / 3
    blur = functools.partial(cudacourse.stencil, weights=weights, mode="reflect", steps=steps)
    assert_same_bits(pipeline(blur, x, halo=steps, chunk_bytes=12 * rows), blur(x.to(device)).cpu())


@pytest.mark.parametrize(("steps", "rows"), [(1, 1), (3, 2), (2, 7), (2, 25), (60, 4)])
def test_a_circular_halo_gives_the_whole_circular_stencil(steps, rows, pipeline, device):
    x, weights = random((25, 3)), random((3, 3)) / 3
    blur = functools.partial(cudacourse.stencil, weights=weights, mode="circular", steps=steps)
    for given in (x, x.flip(0).numpy().astype(">f4")[::-1]):
        found = pipeline(blur, given, halo=steps, circular=True, chunk_bytes=12 * rows)
        assert_same_bits(found, blur(x.to(device)).cpu())
    assert pipeline(torch.neg, x[:0], halo=steps, circular=True).shape == (0, 3)


def test_results_keep_their_names(pipeline):
    for aminmax in (cudacourse.aminmax, torch.aminmax):
        ends = pipeline(functools.partial(aminmax, dim=1), X)
        assert torch.equal(ends.min, X[:, 0]) and torch.equal(ends.max, X[:, 2])
    ends = pipeline(cudacourse.aminmax, X, reduce=lambda a, b: a._replace(max=b.max))
    assert (ends.min, ends.max) == (0, 59)


def field_of_records(array):
    records = np.zeros(array.shape, [("flag", "u1"), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


def swapped(array):
    return array.astype(array.dtype.newbyteorder())


@pytest.mark.parametrize("dtype", ["?", "i2", "f2", "f4", "f8", "c8"])
@pytest.mark.parametrize(
    "store",
    [
        lambda a: a[::-1].copy()[::-1],
        lambda a: np.flip(a, 2).copy()[..., ::-1],
        swapped,
        lambda a: np.flip(np.asfortranarray(np.flip(swapped(a)))),
        field_of_records,
        lambda a: np.ma.array(a.copy(), mask=False),
    ],
    ids=["rows back", "columns back", "swapped", "all at once", "field", "nothing masked"],
)
def test_any_array_is_as_good_as_a_clean_copy(store, dtype, pipeline):
    clean = (np.arange(138).reshape(23, 2, 3) % 17 * (1 + 2j if dtype == "c8" else 1)).astype(dtype)
    turn = functools.partial(torch.roll, shifts=1, dims=2)
    expected = np.roll(clean, 1, 2)
    array, out = store(clean), store(np.zeros_like(clean))
    assert np.array_equal(pipeline(turn, array), expected)
    assert np.array_equal(pipeline(turn, clean, out=out), expected) and (out == expected).all()
    pipeline(turn, array, out=array)
    assert np.array_equal(array, expected)
    assert pipeline(turn, array[:0]).shape == (0, 2, 3)


@pytest.mark.filterwarnings("ignore:The PyTorch API of MaskedTensors")
def test_a_masked_tensor_is_refused(pipeline):
    with pytest.raises(TypeError, match=r"inputs must have no mask\. Fill it"):
        pipeline(torch.neg, torch.masked.masked_tensor(X, X > 3))


def test_outs_are_refused_exactly_if_they_share_an_element():
    rng, memory = np.random.default_rng(0), np.zeros((12, 12), "f4")

    def some_rows():
        (top, left), (down, across) = rng.integers(0, 4, 2), rng.integers(1, 4, 2)
        return rng.choice([lambda a: a, np.transpose])(memory)[top::down, left::across][:3, :3]

    for _ in range(200):
        out = some_rows(), some_rows()
        if np.shares_memory(*out):
            with pytest.raises(RuntimeError, match="two share some"):
                cudacourse.pipeline(lambda x: (x, -x), X[:3], out=out)
        else:
            cudacourse.pipeline(lambda x: (x, -x), X[:3], out=out)
            assert np.array_equal(out, (X[:3], -X[:3]))


def test_two_maps_of_one_file_are_one_memory(pipeline, tmp_path):
    path, link = tmp_path / "a file", tmp_path / "link"
    np.tile(X.numpy(), (200, 1)).tofile(path)
    link.hardlink_to(path)

    def rows(first, mode="r+"):
        return np.memmap(link if mode == "r" else path, "f4", mode, 12 * first, (20, 3))

    whole = torch.from_file(str(path), shared=True, size=12_000).view(-1, 3)
    for source in (rows(2000, "r"), rows(2000, "c"), whole[2000:2020]):
        for out, halo in ((rows(2000), 1), (rows(2001), 0)):
            with pytest.raises(RuntimeError, match="out would overwrite rows"):
                pipeline(torch.neg, source, out=out, halo=halo, streams=1)
    with pytest.raises(RuntimeError, match="two share some"):
        pipeline(lambda x: (x, -x), X, out=(rows(0), rows(19)))
    assert torch.equal(whole, X.repeat(200, 1))

    pipeline(torch.neg, rows(0, "r"), out=rows(0, "c"), halo=1)
    pipeline(torch.neg, rows(0, "r"), out=rows(20), halo=1)
    pipeline(lambda x: 2 * x, rows(0, "r"), out=rows(0))
    assert torch.equal(whole[:60], torch.cat([2 * X, -X, X]))


def test_memory_follows_the_result(pipeline):
    """Room for a row of results for each row of input would be 2^58 bytes."""
    sizes = []

    def fn(chunk):
        sizes.append(len(chunk))
        if len(sizes) == 10:
            raise StopIteration
        return chunk if len(sizes) == 1 else chunk[:0]

    with pytest.raises(StopIteration):
        pipeline(fn, torch.zeros(()).expand(2**56))


def test_a_joined_result_is_an_ordinary_tensor(pipeline):
    result = pipeline(torch.neg, X)
    assert torch.equal(result.resize_(40, 3)[:20], -X)


def test_reduce_folds_in_chunk_order(pipeline):
    assert pipeline(cudacourse.sum, X, reduce=torch.add) == X.sum()
    assert torch.equal(pipeline(torch.neg, X, reduce=lambda a, b: torch.cat([a, b]), halo=1), -X)
    both = pipeline(cudacourse.aminmax, X, reduce=lambda a, b: (a[0], b[1]))
    assert both == (0, 59)


def test_memory_maps_in_and_out(pipeline, tmp_path, recwarn):
    np.save(tmp_path / "in.npy", X.numpy())
    source = np.load(tmp_path / "in.npy", mmap_mode="r")
    out = np.lib.format.open_memmap(tmp_path / "out.npy", "w+", source.dtype, source.shape)
    pipeline(lambda chunk: chunk.mul_(2), source, out=out)
    out.flush()
    assert np.array_equal(np.load(tmp_path / "out.npy"), 2 * X.numpy())
    assert np.array_equal(source, X.numpy()) and not recwarn


def test_out_may_be_the_input(pipeline):
    x = X.clone()
    pipeline(torch.neg, x, out=x)
    assert torch.equal(x, -X)


def test_fn_may_keep_its_chunks_and_reuse_its_result(pipeline, device):
    kept, buffer = [], torch.empty(4, 3, device=device)
    result = pipeline(lambda chunk: kept.append(chunk) or torch.neg(chunk, out=buffer), X)
    assert torch.equal(result, -X) and torch.equal(torch.cat(kept).cpu(), X)


def test_a_model_gives_results_without_a_gradient(pipeline, device):
    model = torch.nn.Linear(3, 2, device=device)
    result = pipeline(model, X)
    assert not result.requires_grad
    torch.testing.assert_close(result, model(X.to(device)).cpu())
    with torch.inference_mode():
        assert torch.equal(pipeline(model, X), result)


def test_devices_take_turns(device):
    count = torch.cuda.device_count() if device == "cuda" else 1
    devices = [*(torch.empty(0, device=f"{device}:{i}").device for i in range(count)), X.device]
    seen = []
    result = cudacourse.pipeline(
        lambda x: seen.append(x.device) or -x, X, devices=devices, chunk_bytes=12
    )
    assert torch.equal(result, -X) and seen == (devices * 20)[:20]


def test_the_default_device_is_the_gpu_if_there_is_one():
    gpu = torch.cuda.is_available() and cudacourse.built_with_cuda()
    assert cudacourse.pipeline(lambda x: torch.tensor([x.is_cuda]), X).tolist() == [gpu]


def test_progress_counts_the_chunks(pipeline, capsys):
    pipeline(torch.neg, X)
    assert capsys.readouterr().err == ""
    pipeline(torch.neg, X, progress=True)
    assert "5/5" in capsys.readouterr().err


@pytest.fixture
def interruptible():
    """A process in the background starts with Ctrl-C ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("interruptible")
@pytest.mark.parametrize("where", ["fn", "reduce"])
@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_an_exception_frees_the_buffers_and_reaches_the_caller(error, where, pipeline, device):
    def fail(place):
        if place == where and len(calls) > 5:
            signal.raise_signal(signal.SIGINT) if error is KeyboardInterrupt else 1 / 0

    def fn(chunk):
        calls.append(StorageWeakRef(chunk.untyped_storage()))
        if device == "cuda":
            torch.cuda._sleep(CYCLES // 10)
        total = chunk.sum()
        del chunk
        return fail("fn") or total

    calls, allocated = [], torch.cuda.memory_allocated() if device == "cuda" else 0
    with pytest.raises(error) as caught:  # which keeps the frames alive
        pipeline(fn, random((100, 3)), reduce=lambda a, b: fail("reduce") or a + b)
    assert all(chunk.expired() for chunk in calls[:-1]) and caught.traceback
    if device == "cuda":
        assert torch.cuda.current_stream().query()
        assert torch.cuda.memory_allocated() <= allocated + 2 * 512  # fn's own two tensors
    assert torch.equal(pipeline(torch.neg, X), -X)


MASKED = np.ma.masked_less(np.array([1, -9999, 3], "f4"), 0)
READ_ONLY = np.broadcast_to(X.numpy(), X.shape)


@pytest.mark.parametrize(
    ("fn", "inputs", "options", "message"),
    [
        (torch.neg, [], {}, "inputs must have at least one tensor"),
        (torch.neg, [[1, 2]], {}, "inputs must be tensors or NumPy arrays, but one is list"),
        (torch.neg, [np.array(["a"])], {}, "inputs must have a dtype that torch has, .* <U1"),
        (torch.sum, [MASKED], {"reduce": torch.add}, "inputs must have nothing masked. Fill"),
        (torch.neg, [X[0]], {"out": MASKED}, "out must have nothing masked. Fill"),
        (torch.neg, [np.array(1, ">f4")], {}, "inputs must have a dimension of rows"),
        (torch.neg, [X], {"halo": 2**62, "circular": True}, r"halo must be at most 2\^60"),
        (torch.neg, [X[0, 0]], {}, "inputs must have a dimension of rows"),
        (torch.neg, [X.to("meta")], {}, "inputs must be dense and on the CPU, .* on meta"),
        (torch.neg, [X.clone().requires_grad_()], {}, "inputs must not require a gradient"),
        (torch.add, [X, X[1:]], {}, "inputs must all have 20 rows, but one has 19"),
        (torch.neg, [X], {"halo": -1}, "halo must be at least 0, but is -1"),
        (torch.neg, [X], {"chunk_bytes": 0}, "chunk_bytes must be at least 1, but is 0"),
        (torch.neg, [X], {"chunk_bytes": 1e6}, "chunk_bytes must be an integer, but is 1000000.0"),
        (X, [torch.neg], {}, "fn must be callable, but is Tensor"),
        (torch.neg, [X], {"reduce": "sum"}, "reduce must be callable, but is str"),
        (torch.neg, [X], {"streams": 0}, "streams must be from 1 to 64, but is 0"),
        (torch.neg, [X], {"devices": []}, "devices must name at least one"),
        (torch.neg, [X], {"devices": ["cuda:99"]}, "devices must be available, but cuda:99"),
        (torch.neg, [X], {"devices": "meta"}, "devices must be GPUs or the CPU"),
        (torch.neg, [X], {"out": X + 0, "reduce": torch.add}, "out and reduce exclude each other"),
        (torch.neg, [X], {"out": READ_ONLY}, "out must be writable"),
        (torch.neg, [X], {"out": X[:1].clone().expand(20, 3)}, "out must not be expanded"),
        (
            torch.neg,
            [X],
            {"out": torch.zeros(22).unfold(0, 3, 1)},
            "out must not .* overlap itself",
        ),
        (lambda x: (x, -x), [X + 0], {"out": (X, X)}, "out must be tensors with memory of their"),
        (torch.neg, [X], {"out": X.numpy()[::-1]}, "out would overwrite rows"),
        (torch.neg, [X[:-1]], {"out": X.numpy()[1:]}, "out would overwrite rows"),
        (torch.neg, [X], {"out": X, "halo": 1}, "out would overwrite rows"),
        (torch.flatten, [X], {"out": X}, "when out is an input, fn must return the 4 rows"),
        (torch.neg, [X], {"out": X[1:] + 0}, "out must have a row .* at least 20, but has 19"),
        (torch.neg, [X[1:]], {"out": X + 0}, "out must have a row .* 19, but has 20"),
        (torch.neg, [X], {"out": X.double()}, "fn must return rows like those of out, float64"),
        (torch.neg, [X], {"out": [X + 0, X + 0]}, "fn must return as many tensors as out has, 2"),
        (torch.sum, [X], {}, "fn must return rows to join, .* Pass reduce"),
        (torch.t, [X[1:]], {}, r"fn must return rows like .* shape \[4\], .* shape \[3\]"),
        (torch.t, [X], {"halo": 1}, "with a halo, fn must return the 5 rows that it gets"),
        (len, [X], {}, "fn must return tensors, but returned int"),
        (lambda x: (), [X], {}, "fn must return at least one tensor"),
        (
            torch.unbind,
            [X[1:]],
            {},
            "fn must return as many tensors as at first, 4, but returned 3",
        ),
    ],
)
def test_bad_input(fn, inputs, options, message, pipeline):
    with pytest.raises((RuntimeError, TypeError), match=f"cudacourse::pipeline: {message}"):
        pipeline(fn, *inputs, **options)
    assert torch.equal(X.flatten(), torch.arange(60.0))


@pytest.mark.gpu
@pytest.mark.parametrize("pinned", [False, True])
def test_memory_is_bounded_at_ten_times_the_size_and_under_a_cap(pinned):
    def peaks(megabytes):
        x = torch.ones(megabytes, 1 << 18, pin_memory=pinned)
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.host_memory_stats()["allocated_bytes.current"]
        assert cudacourse.pipeline(torch.neg, x, chunk_bytes=4 << 20).max() == -1
        grown = torch.cuda.host_memory_stats()["allocated_bytes.current"] - before
        return torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated(), grown

    gc.collect()
    torch.cuda.empty_cache()
    cap = torch.cuda.memory_reserved() + (128 << 20)
    torch.cuda.set_per_process_memory_fraction(cap / torch.cuda.mem_get_info()[1])
    try:
        with pytest.raises(torch.OutOfMemoryError):
            torch.empty(640, 1 << 18, device="cuda")
        small, large = peaks(64), peaks(640)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert small[0] == large[0] <= (2 * 3 + 2) * (4 << 20)
    assert max(small[1], large[1]) <= 2 * 3 * (4 << 20)


@pytest.mark.gpu
@pytest.mark.parametrize("view", [lambda x: x, torch.t], ids=["direct", "staged"])
def test_work_follows_the_callers_stream(view):
    x, side = torch.zeros(64, 64, pin_memory=True), torch.cuda.Stream()
    with torch.cuda.stream(side):
        ones = torch.ones(64, 64, device="cuda")
        torch.cuda._sleep(CYCLES)
        x.copy_(ones, non_blocking=True)
        result = cudacourse.pipeline(torch.neg, view(x), chunk_bytes=1024)
        assert torch.cuda.current_stream() == side
    assert (result == -1).all()


@pytest.mark.gpu
def test_memory_that_is_freed_and_taken_again_during_a_copy():
    def fn(chunk):
        torch.full_like(chunk, torch.nan)
        return torch.neg(chunk)

    x = random((64, 1 << 18)).pin_memory()
    out = cudacourse.pipeline(fn, x, out=torch.empty_like(x).pin_memory(), chunk_bytes=4 << 20)
    assert torch.equal(out, -x)


@pytest.mark.gpu
def test_mapped_reads_and_writes_host_memory():
    host = X.pin_memory()
    before = torch.cuda.memory_allocated()
    view = cudacourse.mapped(host[2:, 1:])
    assert view.is_cuda and view.stride() == (3, 1) and torch.cuda.memory_allocated() == before
    assert cudacourse.sum(view) == X[2:, 1:].sum()
    view.neg_()
    torch.cuda.synchronize()
    assert torch.equal(host[2:, 1:], -X[2:, 1:])
    assert cudacourse.mapped(host[:0]).shape == (0, 3)


@pytest.mark.gpu
def test_mapped_memory_outlives_its_tensor_and_its_kernels():
    view = cudacourse.mapped(torch.ones(1 << 20, pin_memory=True))
    others = [torch.zeros(1 << 20, pin_memory=True)]
    torch.cuda._sleep(CYCLES)
    total = cudacourse.sum(view)
    del view
    others.append(torch.zeros(1 << 20, pin_memory=True))
    assert total == 1 << 20


@pytest.mark.parametrize(
    ("tensor", "message"),
    [
        (X, "be in pinned memory, but is pageable"),
        (X.to("meta"), "be on the CPU, but is on meta"),
        (X.clone().requires_grad_(), "not require a gradient"),
    ],
)
def test_mapped_refuses(tensor, message):
    with pytest.raises(RuntimeError, match=f"cudacourse::mapped: pinned_tensor must {message}"):
        cudacourse.mapped(tensor)
