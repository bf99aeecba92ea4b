"""What a case times: our call and its peers, on the same inputs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

Result = Tensor | tuple[Tensor, ...]
Run = Callable[[], Result]
PEERS = ["eager", "torch.compile", "CUB", "CuPy", "Liger", "JAX", "deepwave"]
LAUNCH_BOUND_BYTES = 4 << 20
# The most time that a job may take, as a multiple of an easier one's.
BASELINES = {
    "forward": 2.5,  # the same without the gradient
    "uniform": 1.3,  # the same without skew in the data
    "default": 3.0,  # the same without deterministic algorithms
}
HARD_INPUTS = 2.0  # the most time that a job may take on one of those, as a multiple of its own


def stacked(result: Tensor | tuple[Tensor | list[Tensor], ...]) -> Tensor:
    """Several results as one tensor. It has the first's dtype, and is flat if shapes differ."""
    if isinstance(result, Tensor):
        return result
    parts = [each for part in result for each in (part if isinstance(part, list) else [part])]
    parts = [part if isinstance(part, Tensor) else torch.from_dlpack(part) for part in parts]
    parts = [part.to(parts[0].dtype) for part in parts]
    if all(part.shape == parts[0].shape for part in parts):
        return torch.stack(parts)
    return torch.cat([part.flatten() for part in parts])


@dataclass
class Job:
    bytes_moved: int  # the fewest that any implementation must read and write
    ours: Run
    peers: dict[str, Run]  # several forms of one peer are NAME/FORM
    tolerance: float = 0.0  # on the largest difference from eager torch
    # Easier jobs of ours, which limit this one's time. The names are those of BASELINES.
    baselines: dict[str, Run] = field(default_factory=dict)
    shows_memory: bool = False  # whether each contender's peak is measured too
    hard_inputs: dict[str, Run] = field(default_factory=dict)  # the same job on other values
    compared: Callable[[Tensor], Tensor] = torch.as_tensor  # what must agree, of a result

    def check(self) -> None:
        """Every contender must agree with eager torch."""
        expected = self.compared(stacked(self.peers["eager"]()))
        for name, run in {"cudacourse": self.ours, **self.peers}.items():
            result = self.compared(stacked(run())).to(expected.dtype)
            if (
                result.shape != expected.shape
                or not ((result - expected).abs() <= self.tolerance).all()
            ):
                raise AssertionError(f"{name} disagrees with eager torch")

    def time_peers(self, time: Callable[[Run], float], but: str = "") -> dict[str, float]:
        """Each peer's time is that of its fastest form."""
        times: dict[str, list[float]] = {}
        for name, run in self.peers.items():
            if (peer := name.partition("/")[0]) != but:
                times.setdefault(peer, []).append(time(run))
        return {name: min(forms) for name, forms in times.items()}


def with_torch(function: Callable[..., Tensor], *inputs: Tensor, **options: Any) -> dict[str, Run]:
    """Eager and compiled peers. `options` go to the compiler."""
    compiled = torch.compile(function, dynamic=False, options=options or None)
    peers: dict[str, Run] = {"eager": lambda: function(*inputs)}
    if inputs[0].is_cuda:
        peers["torch.compile"] = lambda: compiled(*inputs)
    return peers


def launch_bound_as_graph(run: Run, grid: Tensor) -> Run:
    """A loop over a small grid waits for its launches, so it is replayed as a CUDA graph."""
    if grid.nbytes >= LAUNCH_BOUND_BYTES:
        return run
    run()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = run()

    def replay() -> Result:
        graph.replay()
        return result

    return replay
