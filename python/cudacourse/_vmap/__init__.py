"""Batching rules for torch.vmap. Each returns its result with the batch in dimension 0."""

from cudacourse._vmap import basic, compact, histogram, image, reduce, stencil

del basic, compact, histogram, image, reduce, stencil  # imported for the rules that they register
