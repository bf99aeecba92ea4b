"""One row for each operator. The suite in contract/ runs every check on every row."""

import pytest

from table import basic, compact, histogram, image, reduce, stencil

OPERATORS = [
    row
    for family in (basic, compact, reduce, histogram, stencil, image)
    for row in family.OPERATORS
]


def for_each_operator(wanted=lambda operator: True):
    rows = [operator for operator in OPERATORS if wanted(operator)]
    return pytest.mark.parametrize("operator", rows, ids=lambda operator: operator.name)
