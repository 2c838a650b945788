"""A run says what it read and what it kept, and says the same from the cache."""

import warnings

import pytest

import w2v
from tests.corpus.test_folders import fill


def trained(corpus, **options):
    """The model, and the warnings about its input."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = w2v.train(corpus, dim=4, **options)
    return model, [str(found.message) for found in caught if str(found.message) not in model.info["warnings"]]


def test_files_rows_and_tokens_are_counted(tmp_path, capsys):
    files = {"a.txt": "\nThe cat, the hat\n \n" * 5, "b.txt": "rare words\n", "README.md": "about"}
    model, _ = trained(fill(tmp_path, files), progress=True)
    said = capsys.readouterr().err.splitlines()
    assert [line for line in said if line.startswith(("Corpus", "Kept", "First"))] == [
        "Corpus: 2 files (passed over: 'README.md'), 16 rows (10 empty), 22 tokens, 5 words",
        "Kept: 20 tokens (90.9%), 3 words",
        "First line: the | cat | the | hat",
    ]
    model.save(tmp_path / "model")
    assert w2v.load(tmp_path / "model").info["input"] == model.info["input"]
    assert model.info["input"]["kept_tokens"] == 20


def test_a_second_run_has_the_account_and_the_warnings_of_the_first(tmp_path):
    log = fill(tmp_path, {"log.csv": "user,item\nu,a\nu,b\n,c\nu,d\n"}) / "log.csv"
    options = {"kind": "events", "holdout": 0, "min_count": 1, "cache": tmp_path / "cache"}
    (first, first_warnings), (second, second_warnings) = trained(log, **options), trained(log, **options)
    assert len(list((tmp_path / "cache").glob("*/*/"))) == 2  # the tokens, and the encoded corpus
    assert len(first_warnings) == 2 and second_warnings == first_warnings
    assert second.info["input"] == first.info["input"]
    assert (first.info["input"]["rows"], first.info["input"]["empty_rows"]) == (4, 1)


@pytest.mark.parametrize(("options", "warned"), [({}, True), ({"min_count": 3}, False)])
def test_a_default_that_drops_much_of_a_text_gets_a_warning(options, warned):
    _, found = trained([f"the cat w{number} x{number}" for number in range(50)], **options)
    assert any("50% of the tokens" in warning for warning in found) == warned


def test_a_log_keeps_its_rare_items():
    log = [(user, item) for user in range(30) for item in ("milk", "bread", f"rare {user}")]
    assert len(trained(log, kind="events")[0].words) == 32
