"""One row for each operator. The suite in contract/ runs every check on every row."""

import pytest

from table import (
    compact,
    elementwise,
    histogram,
    image,
    reduce,
    scan,
    segment,
    selection,
    spread,
    stencil,
    tokens,
)
from table.row import call

FAMILIES = (
    elementwise,
    compact,
    reduce,
    tokens,
    spread,
    scan,
    segment,
    selection,
    histogram,
    stencil,
    image,
)
OPERATORS = [row for family in FAMILIES for row in family.OPERATORS]
ROWS = {row.name: row for row in OPERATORS}
# The operators that can be called as f(x, dim).
ALONG_A_DIM = [row for row in OPERATORS if row.sweep and row.takes("x")]


def check(name, *args, **kwargs):
    return ROWS[name].check(call(*args, **kwargs))


def for_each_operator(wanted=lambda operator: True, among=OPERATORS):
    rows = [operator for operator in among if wanted(operator)]
    return pytest.mark.parametrize("operator", rows, ids=lambda operator: operator.name)
