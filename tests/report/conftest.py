import matplotlib as mpl
import pytest


@pytest.fixture(scope="module", autouse=True)
def few_folds_and_a_small_forest():
    mpl.use("agg")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("annealtree.report.evidence.N_FOLDS", 2)
        patch.setattr("annealtree.validation.rivals.N_TREES", 10)
        yield
