"""Batching rules for torch.vmap. Each returns its result with the batch in dimension 0."""

from cudacourse._vmap import basic, compact, histogram, reduce, stencil

del basic, compact, histogram, reduce, stencil  # imported for the rules that they register
