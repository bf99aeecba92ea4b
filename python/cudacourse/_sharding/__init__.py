"""How the operators act on a DTensor."""

from cudacourse._sharding import compact, histogram, rules

del compact, histogram, rules  # imported for the rules that they register
