import copy
import datetime
import io
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from four_tasks import MODELS, make, mixed_table, noisy_outcome

import annealtree
from annealtree import GreedySearch, OptimalRuleList, OptimalTreeClassifier
from annealtree.estimators.saving import storage

each_model = pytest.mark.parametrize("task", [*MODELS, "rule list"])
X4 = pd.DataFrame({"x": [1.0, 2, 3, 4], "patient": ["Ann", "Bo", "Ann", "Bo"]})


def fitted(task, seed=0):
    rng = np.random.default_rng(seed)
    X, signal = mixed_table(80, rng)
    if task == "rule list":
        model = OptimalRuleList(max_rules=2, max_candidates=20, random_state=0)
        return model.fit(X, noisy_outcome("classification", signal, rng)), X
    return make(task, max_depth=2).fit(X, noisy_outcome(task, signal, rng)), X


def through_pickle(model):
    return pickle.loads(pickle.dumps(model))


def through_joblib(model):
    file = io.BytesIO()
    joblib.dump(model, file)
    return joblib.load(io.BytesIO(file.getvalue()))


@each_model
@pytest.mark.parametrize("duplicate", [through_pickle, through_joblib, copy.deepcopy, copy.copy])
def test_a_copy_has_every_attribute_and_the_original_is_unchanged(task, duplicate):
    for seed in range(3):
        model, X = fitted(task, seed)
        before = dict(vars(model))
        twin = duplicate(model)
        assert vars(twin).keys() == vars(model).keys() == before.keys()
        assert all(vars(model)[name] is value for name, value in before.items())
        assert twin.schema_ == model.schema_ and twin.export_text() == model.export_text()
        np.testing.assert_array_equal(twin.predict(X), model.predict(X), strict=True)
        np.testing.assert_array_equal(twin.history_, model.history_)


@each_model
def test_a_pickle_names_no_class_of_ours_but_the_estimator(task):
    named = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            named.add((module, name))
            return super().find_class(module, name)

    model = fitted(task)[0]
    Recorder(io.BytesIO(pickle.dumps(model))).load()
    assert {name for module, name in named if "annealtree" in module} == {type(model).__name__}


@pytest.mark.parametrize("name", storage.MODELS)
def test_an_unfitted_estimator_stays_unfitted(name):
    model = getattr(annealtree, name)(complexity=0.25)
    assert vars(through_pickle(model)) == vars(model)


class Annotated(OptimalTreeClassifier):
    def __init__(self, ward="east"):
        super().__init__(1, complexity=0, search=GreedySearch(), n_jobs=1)
        self.ward = ward


def test_a_pickle_keeps_what_json_cannot():
    days = np.array([datetime.date(2020, 1, day) for day in (1, 1, 2, 2)])
    model = Annotated("west")
    model.random_state = np.random.RandomState(3)
    model.fit(X4, days).reviewed_ = {"by": "Cy", "model": model}
    twin = through_pickle(model)
    assert type(twin) is Annotated and twin.get_params() == {"ward": "west"}
    assert twin.reviewed_ == {"by": "Cy", "model": twin}
    assert twin.random_state.rand() == model.random_state.rand()
    assert twin.predict(X4).tolist() == days.tolist()


def test_a_pickled_policy_still_knows_its_training_rows():
    rewards = pd.DataFrame({"wait": [1.0, 1, 0, 0], "treat": [0.0, 0, 1, 1]})
    twin = through_pickle(make("policy").fit(X4, rewards))
    assert twin._is_training_table(twin.schema_.encode(X4))
    assert not twin._is_training_table(twin.schema_.encode(X4[::-1]))


def test_a_parameter_that_a_pickle_lacks_gets_its_default():
    model = fitted("regression")[0]
    del model.max_depth
    assert through_pickle(model).max_depth == 4


def test_a_newer_pickle_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(storage, "FORMAT_VERSION", storage.FORMAT_VERSION + 1)
        content = pickle.dumps(fitted("regression")[0])
    with pytest.raises(ValueError, match=r"newer.*Upgrade"):
        pickle.loads(content)
