"""The cache of compiled kernels only ever costs time."""

import stat
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import run

SOURCE = 'extern "C" __global__ void evolve(float* x) { *x = %d; }'


@pytest.fixture
def compile_with(nvrtc, tmp_path):
    """Returns a hash of the code."""

    def compiled(cache, number=1, capability="90", **env):
        source = tmp_path / f"{number}.cu"
        if not source.exists():
            source.write_text(SOURCE % number)
        return run(nvrtc, capability, source, env={"CUDACOURSE_CACHE": cache and str(cache), **env})

    return compiled


def test_a_kernel_is_kept_privately_and_used_again(compile_with, tmp_path):
    cache = tmp_path / "new/cache"
    code = compile_with(cache)
    (file,) = cache.iterdir()
    before = file.stat()
    assert (stat.S_IMODE(cache.stat().st_mode), stat.S_IMODE(before.st_mode)) == (0o700, 0o600)
    assert compile_with(cache) == code and file.stat().st_ino == before.st_ino
    assert len({code, compile_with(cache, 2), compile_with(cache, capability="80")}) == 3


@pytest.mark.parametrize("harm", ["empty", "cut", "changed", "another kernel", "writable"])
def test_a_file_that_cannot_be_trusted_is_replaced(harm, compile_with, tmp_path):
    cache = tmp_path / "cache"
    code = compile_with(cache)
    (file,) = cache.iterdir()
    whole = file.read_bytes()
    compile_with(cache, 2)
    (other,) = set(cache.iterdir()) - {file}
    harmed = {"empty": b"", "cut": whole[:500], "changed": whole[:-1] + b"!"}
    file.write_bytes({**harmed, "another kernel": other.read_bytes()}.get(harm, whole))
    file.chmod(0o666 if harm == "writable" else 0o600)
    assert compile_with(cache) == code
    assert (file.read_bytes(), stat.S_IMODE(file.stat().st_mode)) == (whole, 0o600)


def test_where_the_cache_is(compile_with, tmp_path):
    home, caches = tmp_path / "home", tmp_path / "caches"
    code = compile_with("", HOME=str(home), XDG_CACHE_HOME=None)
    assert compile_with(tmp_path / "1.cu/not_a_folder") == code
    assert [path.name for path in tmp_path.iterdir()] == ["1.cu"]
    compile_with(None, HOME=str(home), XDG_CACHE_HOME=str(caches))
    assert len(list(caches.glob("cudacourse/*"))) == 1 and not home.exists()
    compile_with(None, HOME=str(home), XDG_CACHE_HOME=None)
    assert len(list(home.glob(".cache/cudacourse/*"))) == 1


def test_processes_share_a_cache(compile_with, tmp_path):
    code, cache = compile_with(""), tmp_path / "cache"
    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(compile_with, [cache] * 12)) == {code}
    assert len(list(cache.iterdir())) == 1


@pytest.mark.gpu
def test_processes_run_what_they_share(tmp_path):
    program = """
import torch, cudacourse
u = cudacourse.evolve(lambda u: u.roll(1) + 1, torch.arange(5.0, device="cuda"), steps=2)
print(u.tolist())
"""
    env = {"CUDACOURSE_CACHE": str(tmp_path)}
    with ThreadPoolExecutor(2) as pool:  # so two compile at once, and the third loads
        printed = pool.map(lambda _: run(sys.executable, "-c", program, env=env), range(3))
    assert set(printed) == {"[5.0, 6.0, 2.0, 3.0, 4.0]\n"}
    assert len(list(tmp_path.iterdir())) == 1
