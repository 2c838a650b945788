import gensim
import pytest

from w2v.dropin import choice


@pytest.fixture
def on_our_kernel(monkeypatch):
    """No call is too small for our kernel, and gensim's code may train only an unserved model."""
    monkeypatch.setattr(choice, "least_tokens", lambda model, from_file=False: 0)

    def guarded(train_epoch):
        def epoch(model, corpus, **options):
            is_gensims = type(model).__module__.startswith("gensim.")
            has_nothing = corpus == [] or not (options["total_examples"] or options["total_words"])
            assert is_gensims or has_nothing or choice.unserved(model), "gensim's code trained this model"
            return train_epoch(model, corpus, **options)

        return epoch

    for name in ("_train_epoch", "_train_epoch_corpusfile"):
        monkeypatch.setattr(gensim.models.Word2Vec, name, guarded(getattr(gensim.models.Word2Vec, name)))
