"""Programs from other projects, as their manuals show them. None knows of cudacourse.

Each takes a scale, which is 1 in the benchmark, and returns a function that runs it once.
"""

from collections.abc import Callable

import torch
from torch import Tensor, distributions

Program = Callable[[], Tensor]


def _generate(scale: float, **settings: float) -> Program:
    from transformers import AutoModelForCausalLM, GPT2Config

    config = GPT2Config(vocab_size=151_936, n_embd=256, n_layer=2, n_head=4)
    model = AutoModelForCausalLM.from_config(config).eval()
    prompts = torch.randint(1000, (max(int(64 * scale), 1), 16))
    length = max(int(16 * scale), 2)

    def run() -> Tensor:
        torch.manual_seed(0)
        tokens: Tensor = model.generate(
            prompts,
            attention_mask=torch.ones_like(prompts),
            max_new_tokens=length,
            min_new_tokens=length,
            pad_token_id=0,
            **settings,
        )
        return tokens

    return run


def sampling(scale: float) -> Program:
    return _generate(scale, do_sample=True, top_k=50, top_p=0.9)


def beam_search(scale: float) -> Program:
    return _generate(scale, num_beams=4)


def metrics(scale: float) -> Program:
    """Of a classifier of 21,841 classes, and of a segmentation into 19."""
    from torchmetrics.classification import MulticlassAccuracy, MulticlassJaccardIndex

    rows, side = int(4096 * scale), int(1024 * scale)
    jobs = [
        (MulticlassAccuracy(21_841, top_k=5, average="micro"), torch.randn(rows, 21_841)),
        (MulticlassJaccardIndex(19), torch.randn(8, 19, side, side)),
    ]
    targets = [torch.randint_like(x[:, 0], x.shape[1], dtype=torch.long) for _, x in jobs]

    def run() -> Tensor:
        for (metric, x), target in zip(jobs, targets, strict=True):
            metric.reset()
            metric.update(x, target)
        return torch.stack([metric.compute() for metric, _ in jobs])

    return run


def observer(scale: float) -> Program:
    """It sees four batches of activations."""
    from torch.ao.quantization import HistogramObserver

    batches = torch.randn(4, max(int(64 * scale), 1), 256, 56, 56).relu_()

    def run() -> Tensor:
        watcher = HistogramObserver().to(batches.device)
        for batch in batches:
            watcher(batch)
        return watcher.histogram

    return run


def mixture(scale: float) -> Program:
    """The likelihood of points under 32 Gaussians."""
    points = torch.randn(int(scale * 2**20))
    model = distributions.MixtureSameFamily(
        distributions.Categorical(logits=torch.randn(32)),
        distributions.Normal(torch.randn(32), torch.ones(32)),
    )
    return lambda: model.log_prob(points).mean()


PROGRAMS: dict[str, Callable[[float], Program]] = {
    "transformers: generate, sampling": sampling,
    "transformers: generate, beam search": beam_search,
    "torchmetrics: top-5 accuracy and Jaccard index": metrics,
    "torch.ao: HistogramObserver": observer,
    "torch.distributions: MixtureSameFamily": mixture,
}
