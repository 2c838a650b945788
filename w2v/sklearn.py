"""`TextEmbedder`, a scikit-learn transformer from texts to vectors."""

import os
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from w2v.errors import SettingsError
from w2v.vectors.bags import in_batches
from w2v.vectors.formats import load_vectors
from w2v.vectors.model import Model, as_model, load
from w2v.vectors.pooling import checked_pooling
from w2v.vectors.queries import Vectors


class TextEmbedder(TransformerMixin, BaseEstimator):
    """Turns texts, or lists of tokens, into unit vectors.

    Without `model`, `fit` trains on the texts, by default with the settings of `+experiment=texts`. `options`
    holds any further options of `w2v.train`. With one thread, the same `random_state` gives the same vectors.

    `model` is a model, vectors, or the path of a run or a vector file. Nothing is trained then, and only
    `pooling` and `strategy` count. Those are by default the model's own.

    After `fit`, `model_` is the model.
    """

    def __init__(
        self,
        model: Model | Vectors | str | os.PathLike[str] | None = None,
        *,
        pooling: str | None = None,
        strategy: str | None = None,
        dim: int = 256,
        window: int = 20,
        min_count: int = 1,
        max_n: int = 5,
        epochs: int | str = "auto",
        tokenizer: str = "words",
        threads: int | str = 1,
        random_state: int = 0,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.model = model
        self.pooling = pooling
        self.strategy = strategy
        self.dim = dim
        self.window = window
        self.min_count = min_count
        self.max_n = max_n
        self.epochs = epochs
        self.tokenizer = tokenizer
        self.threads = threads
        self.random_state = random_state
        self.options = options

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train on the texts, or open the given model. The labels are not used."""
        if self.pooling:
            checked_pooling(self.pooling)
        model = self._trained(_texts(X)) if self.model is None else _opened(self.model)
        model.checked_strategy(self.strategy)
        self.model_ = model
        return self

    def transform(self, X: Any) -> np.ndarray:
        """A vector for each text, as float32 [texts, dim]."""
        return self._fitted_model().encode(_texts(X), self.pooling, self.strategy)

    def fit_transform(self, X: Any, y: Any = None, **_: Any) -> np.ndarray:
        """Fit and transform. A generator is read only once."""
        texts = list(X) if iter(X) is X else X
        return self.fit(texts).transform(texts)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        model = self._fitted_model()
        dim = model.dim * (2 if model.checked_strategy(self.strategy) == "concat" else 1)
        return np.array([f"textembedder{number}" for number in range(dim)], object)

    def _fitted_model(self) -> Model:
        check_is_fitted(self)
        return self.model_ if hasattr(self, "model_") else self.fit([]).model_

    def _trained(self, texts: Any) -> Model:
        from w2v.api import train

        names = ["dim", "window", "min_count", "max_n", "epochs", "tokenizer", "threads"]
        options = {name: getattr(self, name) for name in names}
        rows = (text or None for batch in in_batches(texts) for text in batch)
        return train(
            rows, **{"progress": False, "seed": self.random_state or 0, **options, **(self.options or {})}
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        tags.transformer_tags.preserves_dtype = []
        tags.requires_fit = self.model is None
        return tags

    def __sklearn_clone__(self) -> Self:
        """A copy that shares a given model, which never changes, instead of copying its tables."""
        clone = BaseEstimator.__sklearn_clone__(type(self)(**self.get_params() | {"model": None}))
        clone.model = self.model
        if output := getattr(self, "_sklearn_output_config", None):
            clone.set_output(transform=output.get("transform"))
        return clone


def _opened(model: Model | Vectors | str | os.PathLike[str]) -> Model:
    if isinstance(model, str | os.PathLike):
        return Model.from_vectors(load_vectors(model)) if os.path.isfile(model) else load(model)
    return as_model(model)


def _texts(X: Any) -> Any:
    if isinstance(X, str):
        raise SettingsError("Give a list of texts, not one string.")
    return X
