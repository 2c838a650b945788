"""`Settings`: all the groups together, which of them the user gave, and what follows from their rules.

A value comes from the first of these that has one: the user, the earlier model in continued training, a
preset, and the field's default.
"""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from w2v.config import groups
from w2v.config.dotted import flatten, nested
from w2v.config.losses import LOSSES, WORD2VEC_RATES
from w2v.config.rules import Rules, Unless
from w2v.config.schema import Group
from w2v.errors import SettingsError

KIND_PRESETS: dict[str, dict[str, Any]] = {
    "events": {
        "corpus.source": "local",
        "corpus.holdout": "auto",
        "model.dim": 64,
        "vocab.min_count": 1,
        "evaluation.builtin": False,
        "export.strategy": "best",
    },
    "graph": {
        "corpus.source": None,
        "vocab.min_count": 1,
        "evaluation.builtin": False,
        "export.strategy": "best",
    },
}
"""The defaults that differ for an event log and for a graph."""
OWN_HOLDOUT = 0.05
"""The share of the rows that w2v holds out in order to score or to search."""
AUTOGRAD_RATES = {"adagrad": 0.2, "adam": 0.01}
"""The default learning rates of the autograd engine's adaptive optimizers."""
LOWEST_SUBWORD_RATE = 0.035
"""The lowest default learning rate with subwords. At 0.025 a run of one epoch scores clearly worse."""


class Settings(Group):
    corpus: groups.CorpusSettings = Field(default_factory=groups.CorpusSettings)
    tokenizer: groups.TokenizerSettings = Field(default_factory=groups.TokenizerSettings)
    vocab: groups.VocabSettings = Field(default_factory=groups.VocabSettings)
    phrases: groups.PhraseSettings = Field(default_factory=groups.PhraseSettings)
    model: groups.ModelSettings = Field(default_factory=groups.ModelSettings)
    loss: groups.LossSettings = Field(default_factory=groups.LossSettings)
    train: groups.TrainSettings = Field(default_factory=groups.TrainSettings)
    evaluation: groups.EvaluationSettings = Field(default_factory=groups.EvaluationSettings)
    export: groups.ExportSettings = Field(default_factory=groups.ExportSettings)
    run: groups.RunSettings = Field(default_factory=groups.RunSettings)
    tracking: groups.TrackingSettings = Field(default_factory=groups.TrackingSettings)
    ray: groups.RaySettings = Field(default_factory=groups.RaySettings)
    seed: Annotated[int, Rules(low=0, high=2**63 - 1)] = 0

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        loss = self.loss.kind
        if self.train.engine == "fused" and self.optimizer != loss.fused_optimizer:
            raise SettingsError(
                f"train.engine=fused trains loss={loss.name} with train.optimizer={loss.fused_optimizer}, "
                f"not {self.optimizer}. Leave either at auto."
            )
        if self.model.tied and loss.has_tree:
            raise SettingsError(
                "model.tied=true does not go with hierarchical softmax: its V rows are not words"
            )
        if self.phrases.passes and self.corpus.kind != "text":
            raise SettingsError(f"phrases.passes is for text, not for corpus={self.corpus.kind}")
        if not self.has_V and self.export.needs_V:
            raise SettingsError(
                f"export.strategy={self.export.strategy} needs V; tied and hierarchical models have only W"
            )
        return self

    @classmethod
    def from_dict(cls, data: Mapping[str, Any], defaults: Mapping[str, Any] | None = None) -> Self:
        """Build and check the settings from what the user gave in `data`, nested or by dotted key.

        `defaults`, by dotted key, override the presets but not `data`, and do not count as given.
        """
        given = flatten(data)
        settings = cls.checked(nested(presets(given) | dict(defaults or {}) | given))
        for key in RULES.keys() - given.keys():
            group, name = settings._place(key)
            group.model_fields_set.discard(name)
        for key, value in settings.given().items():
            kind = RULES[key].kind
            if kind not in (None, settings.corpus.kind) and value != DEFAULTS[key]:
                raise SettingsError(f"{key} is for corpus={'local' if kind == 'text' else kind}")
        return settings

    @classmethod
    def restored(cls, stored: Mapping[str, Any]) -> Self:
        """The settings that `to_dict` stored. None of them counts as given."""
        return cls.from_dict({}, flatten(stored))

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump()

    def values(self) -> dict[str, Any]:
        """Every setting, by dotted key."""
        return flatten(self.to_dict())

    def given(self) -> dict[str, Any]:
        """The settings that were given rather than left to a default, by dotted key."""
        return flatten(self.model_dump(exclude_unset=True))

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """A checked copy in which these dotted keys are given. All other values stay, presets included."""
        return self.from_dict(self.given() | dict(changes), self.values())

    def with_defaults(self, defaults: Mapping[str, Any]) -> Self:
        """A checked copy that has these values for those of the dotted keys that were not given."""
        return self.from_dict(self.given(), self.values() | dict(defaults))

    def with_holdout(self) -> Self:
        """The settings of a model that is trained only to be scored, on data that w2v holds out itself."""
        return self.changed({"corpus.holdout": OWN_HOLDOUT})

    def resolved(self) -> Self:
        """A copy with the values of `chosen` in place of `auto`."""
        return self.changed(self.chosen())

    def chosen(self) -> dict[str, Any]:
        """The settings that shape a model and may be `auto`, by dotted key, with what was chosen for them.

        The sample and the epochs follow the corpus, so they stay `auto` until `for_corpus` has set them.
        """
        return {
            "train.engine": self.engine,
            "train.optimizer": self.optimizer,
            "train.lr": self.lr,
            "train.faster_rare_words": self.faster_rare_words,
            "model.sample": self.model.sample,
            "train.epochs": self.train.epochs,
        }

    def fixed_on_resume(self) -> dict[str, Any]:
        """The settings that a resumed run cannot change, by dotted key."""
        return {key: value for key, value in self.values().items() if not RULES[key].free_on_resume}

    def cache_key_values(self, group: str) -> dict[str, Any]:
        """The settings of a group that enter the encoded corpus's key, by name."""
        found = {}
        for name, value in getattr(self, group):
            rule = RULES[f"{group}.{name}"].cache_key
            if rule and rule != Unless(value):
                found[name] = value
        return found

    def has_effect(self, key: str) -> bool:
        """Whether a setting matters, given the others."""
        rules = RULES[key]
        return rules.kind in (None, self.corpus.kind) and (rules.needs is None or rules.needs.is_met(self))

    def reported(self) -> dict[str, Any]:
        """The settings that shaped the model and its scores, by dotted key. Empty ones are left out."""
        return {
            key: value
            for key, value in self.values().items()
            if RULES[key].reported and self.has_effect(key) and value not in (None, ())
        }

    @property
    def is_for_texts(self) -> bool:
        """Whether the model is judged by its text vectors, and not by those of single words."""
        return bool(self.evaluation.texts or self.evaluation.pairs or self.export.pooling == "best")

    @property
    def noun(self) -> Literal["word", "item", "node"]:
        """What the model's keys are called in front of the user."""
        if self.corpus.kind != "text":
            return "item" if self.corpus.kind == "events" else "node"
        return "item" if self.tokenizer.name == "whitespace" and not self.evaluation.builtin else "word"

    @property
    def has_V(self) -> bool:
        """Whether each word has an output vector of its own."""
        return not self.model.tied and not self.loss.kind.has_tree

    @property
    def engine(self) -> Literal["fused", "autograd"]:
        """The engine. `auto` is the fused one, unless that lacks the optimizer which was asked for."""
        if self.train.engine != "auto":
            return self.train.engine
        return "fused" if self.train.optimizer in ("auto", self.loss.kind.fused_optimizer) else "autograd"

    @property
    def window_kernel(self) -> bool:
        """Whether a compiled kernel trains window by window. Full softmax is matrix products in torch."""
        return self.engine == "fused" and not self.loss.kind.scores_all_words

    @property
    def optimizer(self) -> Literal["sgd", "adagrad", "adam"]:
        if self.train.optimizer != "auto":
            return self.train.optimizer
        return self.loss.kind.fused_optimizer if self.engine == "fused" else self.loss.kind.autograd_optimizer

    @property
    def lr(self) -> float:
        """The learning rate at the start."""
        if self.train.lr != "auto":
            return self.train.lr
        if self.engine == "autograd" and self.optimizer != "sgd":
            return AUTOGRAD_RATES[self.optimizer]
        rates = self.loss.kind.learning_rates if self.engine == "fused" else WORD2VEC_RATES
        if self.model.architecture == "skipgram":
            rate = rates.skipgram
        else:
            rate = rates.exact_cbow if self.model.cbow_gradient == "exact" else rates.cbow
        return max(rate, LOWEST_SUBWORD_RATE) if self.model.max_n else rate

    @property
    def faster_rare_words(self) -> bool:
        if self.train.faster_rare_words == "auto":
            return self.loss.kind.faster_rare_words
        return self.train.faster_rare_words

    def _place(self, key: str) -> tuple[Group, str]:
        """The group that holds a dotted key, and the field's name in it."""
        group, _, name = key.rpartition(".")
        return (getattr(self, group) if group else self), name


def presets(given: Mapping[str, Any]) -> dict[str, Any]:
    """The defaults that follow from the given kind of corpus and the given loss, by dotted key."""
    found = dict(KIND_PRESETS.get(str(given.get("corpus.kind")), {}))
    if loss := LOSSES.get(str(given.get("loss.name"))):
        found["loss.negatives"] = loss.negatives
    return found


def idle_warnings(asked: Settings, trained: Sequence[Settings]) -> list[str]:
    """A warning for each setting that the user gave, and that has no effect.

    `asked` is what the user gave. `trained` has the settings of each model that is trained: one in a run, and
    several in a search. A setting gets no warning if it has an effect on any of them.
    """
    warnings = []
    for key, value in asked.given().items():
        needs = RULES[key].needs
        asks_nothing = value in (None, False, "auto") and value == DEFAULTS[key]
        if needs and not asks_nothing and not any(settings.has_effect(key) for settings in trained):
            warnings.append(f"{key}={value} has no effect without {needs.what}.")
    return warnings


def _fields() -> dict[str, tuple[type[Group], str]]:
    settings, fields = Settings(), {}
    for key in settings.values():
        group, name = settings._place(key)
        fields[key] = type(group), name
    return fields


FIELDS = _fields()
"""For each dotted key, the class of its group and its name there."""
RULES = {key: group.rules(name) for key, (group, name) in FIELDS.items()}
DEFAULTS = Settings().values()
