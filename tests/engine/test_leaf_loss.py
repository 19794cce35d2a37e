"""A loss must have a formula."""

import numpy as np
import pytest

from annealtree.engine.leaf_loss import leaf_losses
from annealtree.engine.losses import Loss


@pytest.mark.parametrize("code", [-1, 99])
def test_a_code_without_a_formula_is_refused(code):
    with pytest.raises(ValueError, match="Add its formula"):
        leaf_losses(Loss(code), np.ones((2, 3)))
