import numpy as np
import pytest
from scipy.optimize import linprog


@pytest.fixture(scope="session")
def highs_value():
    """The value of a well-scaled game, from an independent solver."""

    def value(matrix):
        height, width = matrix.shape
        result = linprog(
            np.append(np.zeros(height), -1),
            A_ub=np.column_stack([-matrix.T, np.ones(width)]),
            b_ub=np.zeros(width),
            A_eq=[np.append(np.ones(height), 0)],
            b_eq=[1],
            bounds=[(0, None)] * height + [(None, None)],
        )
        assert result.success
        return -result.fun

    return value
