"""`TextEmbedder` among scikit-learn's other parts."""

import pickle
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from tests.planted import planted_texts
from w2v.sklearn import TextEmbedder

TEXTS, LABELS = planted_texts()
pytestmark = pytest.mark.filterwarnings("ignore:.*(collapsed|Can't test estimator)")


@pytest.fixture(scope="module")
def fitted():
    return TextEmbedder(dim=16, max_n=0).fit(TEXTS)


def test_scikit_learns_checks():
    """`check_estimator` runs no check on an estimator of texts, so those that need no numbers are named."""
    estimator_checks.check_estimator(TextEmbedder())
    for check in (
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_do_not_raise_errors_in_init_or_set_params,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_set_params,
        estimator_checks.check_estimator_cloneable,
        estimator_checks.check_estimator_repr,
        estimator_checks.check_valid_tag_types,
        estimator_checks.check_mixin_order,
    ):
        check("TextEmbedder", TextEmbedder())
    with pytest.raises(NotFittedError):
        TextEmbedder().transform(TEXTS)


def test_fitting_repeats_and_survives_a_pickle(fitted):
    vectors = fitted.transform(TEXTS)
    assert np.array_equal(clone(fitted).fit_transform(iter(TEXTS)), vectors)
    np.testing.assert_allclose(
        pickle.loads(pickle.dumps(fitted)).transform(TEXTS[::-2]), vectors[::-2], atol=1e-6
    )
    assert not np.allclose(clone(fitted).set_params(random_state=1).fit_transform(TEXTS), vectors)


def test_a_grid_search_over_a_pipeline():
    pipeline = make_pipeline(TextEmbedder(dim=16, max_n=0), LogisticRegression())
    search = GridSearchCV(pipeline, {"textembedder__pooling": ["sif", "whitened"]}, cv=2, error_score="raise")
    assert search.fit(TEXTS, LABELS).best_score_ > 0.95


def test_a_given_model_is_shared_and_not_trained(fitted, tmp_path):
    fitted.model_.save(tmp_path / "model")
    for model in (fitted.model_, fitted.model_.wv, tmp_path / "model"):
        embedder = clone(TextEmbedder(model))
        assert embedder.model is model
        np.testing.assert_allclose(embedder.transform(TEXTS), fitted.transform(TEXTS), atol=1e-6)
    for column in ("text", ["text"]):
        columns = ColumnTransformer([("w", TextEmbedder(fitted.model_, strategy="concat"), column)])
        frame = columns.set_output(transform="pandas").fit_transform(pd.DataFrame({"text": TEXTS}))
        assert frame.shape == (len(TEXTS), 32) and frame.columns[0] == "w__textembedder0"


def test_the_defaults_are_those_of_the_experiment():
    experiment = yaml.safe_load((files("w2v.conf") / "experiment/texts.yaml").read_text())
    settings = experiment["model"] | experiment["vocab"]
    del settings["architecture"]
    assert settings.items() <= TextEmbedder().get_params().items()
