from pathlib import Path

import pytest

from tests.cluster.commands import finish, start
from w2v import conf
from w2v.config import overrides as hydra_config
from w2v.config.dotted import flatten
from w2v.config.settings import Settings
from w2v.config.tune import TuneSettings
from w2v.errors import SettingsError
from w2v.orchestration.command_line import compose
from w2v.search.space import Space
from w2v.training.layout import Layout, Node, check_memory, fit_layout

CONF = Path(conf.__file__).parent
NEEDS = {
    "corpus=local": "corpus.path=x",
    "corpus=hub": "corpus.path=x/y",
    "tokenizer=huggingface": "tokenizer.path=x",
    **dict.fromkeys(["corpus=events", "corpus=graph", "+experiment=node2vec"], "corpus.path=x"),
}
OPTIONS = [
    f"{'+' * (group == 'experiment')}{group}={file.stem}"
    for group in ("experiment", "corpus", "tokenizer", "loss")
    for file in sorted((CONF / group).glob("*.yaml"))
]


def settings_of(*overrides):
    return hydra_config.settings_of(compose(list(overrides)))


@pytest.mark.parametrize("option", OPTIONS)
def test_every_option_composes(option):
    config = compose([option, *([NEEDS[option]] if option in NEEDS else [])])
    assert Settings.from_dict(config).given().items() >= flatten(config).items() != set()


def test_the_defaults_are_the_reference_settings():
    assert settings_of().values() == Settings().values()
    s = settings_of("+experiment=sgns", "corpus=text8").resolved()
    assert (s.model.dim, s.model.window, s.loss.negatives, s.model.sample) == (128, 5, 5, "auto")
    assert (s.vocab.min_count, s.train.lr, s.train.epochs, s.train.engine) == (5, 0.025, "auto", "fused")
    assert settings_of("+experiment=skipgram_softmax").train.epochs < 5


@pytest.mark.parametrize(
    "path", ["말뭉치.txt", "a,b (1)=[x].txt", "~/it's.txt", "20231101", "007", "C:\\data\\"]
)
def test_paths_need_no_quoting(path):
    assert settings_of("corpus=local", f"corpus.path={path}").corpus.path == path


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("model.dim=0", "model.dim=0 must be at least 1"),
        ("model.dim=big", "must be a whole number"),
        ("model.window=true", "must be a whole number"),
        ("train.lr=nan", "train.lr=nan must be above 0"),
        ("train.merge=average", "curvature or mean or sum"),
        ("+model.size=3", "no setting model.size"),
        ("corpus=local", "needs corpus.path"),
        ("corpus.path=a.txt", "needs corpus=local"),
        ("corpus.encoding=klingon", "not a known encoding"),
        ("corpus.delimiter=tab", "one character"),
        ("train.engine=fused loss=nce train.optimizer=adam", "train.optimizer=sgd, not adam"),
        ("model.tied=true loss=hierarchical_softmax", "does not go with"),
        ("model.tied=true export.strategy=concat", "have only W"),
        ("run.resume=true", "needs run.dir"),
        ("model.architecture=스킵그램", "Quote the value"),
    ],
)
def test_wrong_settings_are_named(overrides, message):
    with pytest.raises(SettingsError, match=message):
        settings_of(*overrides.split())


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["train.workers=9999"], 2, "too many"),
        (["corpus=local", "corpus.path=없음.txt"], 2, "없음.txt names no corpus file"),
        (["tracking.uri=./mlruns"], 2, "must be a server or a database"),
        (["run.storage=gopher://shelf/w2v"], 2, "neither a folder nor a store"),
        (["run.storag=s3://k:pw@b/x"], 1, "run.storag=s3://k:***@b/x"),
        (["run.dir=gone", "run.resume=true"], 2, "holds no run"),
    ],
)
def test_the_command_refuses_before_ray_starts(arguments, status, message, tmp_path):
    assert message in finish(start("run.py", *arguments, cwd=tmp_path), status)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("changes", "nodes", "expected"),
    [
        ({}, [(2, 0)], Layout(1, 2, False, 2)),
        ({}, [(0, 0), (16, 0), (8, 0)], Layout(3, 8, False, 8)),
        ({}, [(2, 0), (8, 0), (8, 0), (8, 0), (8, 0)], Layout(4, 8, False, 8)),
        ({}, [(15, 0), (16, 0), (16, 0)], Layout(3, 15, False, 15)),
        ({"train.threads": 4}, [(2, 0), (8, 0), (8, 0)], Layout(3, 4, False, 4)),
        ({"train.workers": 4}, [(2, 0)], Layout(4, 1, False, 0.5)),
        ({"train.workers": 3}, [(16, 0), (8, 0)], Layout(3, 8, False, 8)),
        ({}, [(32, 4), (32, 4)], Layout(8, 1, True, 0)),
        ({"train.device": "cpu"}, [(32, 4)], Layout(1, 32, False, 32)),
        ({"train.device": "gpu"}, [(2, 0)], "no GPU"),
        ({"train.workers": 2}, [(8, 1)], "needs as many GPUs"),
        ({"train.threads": 12}, [(8, 0), (8, 0)], "on one node"),
    ],
)
def test_workers_fit_the_cluster_or_are_refused(changes, nodes, expected):
    arguments = Settings().changed(changes), [Node(cores, gpus, 2**34) for cores, gpus in nodes]
    if isinstance(expected, Layout):
        assert fit_layout(*arguments) == expected
    else:
        with pytest.raises(SettingsError, match=expected):
            fit_layout(*arguments)


def test_tables_that_do_not_fit_are_refused_with_their_size():
    with pytest.raises(SettingsError, match=r"need 97\.6 GiB"):
        check_memory(Settings(), 10**8, Layout(1, 2, False, 2), [Node(2, 0, 2**34)])


def test_only_the_memory_of_the_workers_nodes_counts():
    head, small, large = Node(0, 0, 2**40), Node(2, 0, 2**30), Node(2, 0, 2**40)
    for nodes in ([head, small, small], [large, small]):
        with pytest.raises(SettingsError, match=r"has 1\.0 GiB"):
            check_memory(Settings(), 10**6, Layout(2, 2, False, 2), nodes)
    assert check_memory(Settings(), 10**6, Layout(1, 2, False, 2), [head, Node(2, 0, 2**31)]) == 2


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("tune.space.model.window.low=0", "model.window=0"),
        ("tune.space.model.window.high=1", "low ≤ high"),
        ("tune.space.loss.name=[glove]", "loss.name=glove"),
        ("+tune.space.vocab.min_count=[1,2]", "cannot be searched"),
    ],
)
def test_a_wrong_space_is_refused(override, message):
    with pytest.raises(SettingsError, match=message):
        Space(TuneSettings.checked(compose([override], "search")["tune"]), Settings())


def test_a_search_fits_its_largest_trial_and_the_given_model():
    tuning = TuneSettings.checked(compose(["+tune.space.model.dim=[64,256]"], "search")["tune"])
    largest = Space(tuning, Settings()).largest(Settings())
    layout, nodes = Layout(1, 1, False, 1), [Node(16, 0, 2**33)]
    assert (
        min(check_memory(settings, 2**19, layout, nodes) for settings in largest) == 2
    )  # softmax's 6 tables
    assert "hierarchical_softmax" not in Space(tuning, Settings().changed({"model.tied": True})).losses
