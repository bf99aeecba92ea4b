"""One row for each operator. The suite in contract/ runs every check on every row."""

import pytest

from table import basic, histogram, reduce, stencil

OPERATORS = [*basic.OPERATORS, *reduce.OPERATORS, *histogram.OPERATORS, *stencil.OPERATORS]


def for_each_operator(wanted=lambda operator: True):
    rows = [operator for operator in OPERATORS if wanted(operator)]
    return pytest.mark.parametrize("operator", rows, ids=lambda operator: operator.name)
