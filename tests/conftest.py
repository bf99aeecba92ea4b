import os

import hypothesis
import pytest
import torch

import cudacourse

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=150,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.register_profile(
    "brief", hypothesis.settings.get_profile("seeded"), max_examples=15
)
hypothesis.settings.load_profile("seeded")

HAS_GPU = torch.cuda.is_available() and cudacourse.built_with_cuda()


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail if the GPU tests cannot run")
    parser.addoption("--packaging", action="store_true", help="also run the packaging tests")


def pytest_configure(config):
    if config.getoption("--require-gpu") and not HAS_GPU:
        reason = "this build has no CUDA" if torch.cuda.is_available() else "torch sees no GPU"
        raise pytest.UsageError(f"the GPU tests cannot run: {reason}")


def pytest_terminal_summary(terminalreporter):
    where = f"the CPU and {torch.cuda.get_device_name()}" if HAS_GPU else "the CPU only: no GPU"
    terminalreporter.write_line(f"Tested with torch {torch.__version__} on {where}.")


def pytest_runtest_setup(item):
    if item.get_closest_marker("packaging") and not item.config.getoption("--packaging"):
        pytest.skip("needs --packaging")
    if item.get_closest_marker("gpu") and not HAS_GPU:
        pytest.skip("needs a GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(scope="session", autouse=True)
def kernel_cache(tmp_path_factory):
    """Keeps the kernels that evolve compiles out of the user's cache."""
    os.environ.setdefault("CUDACOURSE_CACHE", str(tmp_path_factory.mktemp("kernels")))


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def _serving(device, shape):
    from ranks import Ranks  # which imports DTensor

    ranks = Ranks(device, shape)
    with ranks.cleanup:
        yield ranks


@pytest.fixture(scope="session", params=[2, 3, pytest.param("nccl", marks=pytest.mark.gpu)])
def ranks(request):
    """That many gloo ranks, or a rank on each GPU."""
    if request.param == "nccl":
        yield from _serving("cuda", (torch.cuda.device_count(),))
    else:
        yield from _serving("cpu", (request.param,))


@pytest.fixture(scope="session")
def two_by_two():
    yield from _serving("cpu", (2, 2))
