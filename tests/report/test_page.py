import json
import re
from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from tests.browser import chromium
from w2v.config.settings import Settings
from w2v.corpus.tokenizers import Tokenizer
from w2v.evaluation.analogy import Analogies
from w2v.evaluation.benchmarks import load_benchmarks
from w2v.evaluation.findings import strategy_verdict
from w2v.evaluation.scores import evaluate
from w2v.evaluation.similarity import Similarity
from w2v.report.page import write_report
from w2v.report.projection import project
from w2v.vectors.model import Model
from w2v.vectors.strategies import unit

MARKUP = [
    "<script>window.ran=true</script>",
    "</script><!--",
    "<img src=x onerror=window.ran=true>",
    "<b>bold</b>",
    "&amp;amp",
    "$title %{x}",
    "=1+1",
]
WORDS = [*MARKUP, "서울특별시", "부산광역시", "대한민국", "king", "queen"]
HISTORY = {"epoch": [0.5, 1, 1.5, 2], "loss": [3, 2.5, float("nan"), 2], "tokens_per_second": [4e6] * 4}


def figures_in(file):
    return json.loads(re.search('id="figures">(.*?)</script>', file.read_text(encoding="utf-8"))[1])


@pytest.fixture(scope="module")
def model():
    W, V = np.random.default_rng(0).standard_normal((2, len(WORDS), 8), np.float32)
    return Model(WORDS, np.arange(len(WORDS), 0, -1), W, V, Tokenizer("keys"), {"strategy": "concat"})


@pytest.fixture(scope="module")
def evaluation(model):
    pairs = [(a, b) for a in WORDS for b in WORDS if a < b]
    questions = [tuple(WORDS[i : i + 4]) for i in range(8)]
    own = [
        Similarity("유사도", pairs, np.arange(len(pairs))),
        Analogies("own", questions, [MARKUP[3], "수도"] * 4),
    ]
    return evaluate(model, load_benchmarks()[:1] + own)


@pytest.fixture(scope="module")
def report(model, evaluation, tmp_path_factory):
    file = tmp_path_factory.mktemp("report") / "report.html"
    write_report(file, model, evaluation, HISTORY, "한국어 " + MARKUP[0], {"corpus": {"path": MARKUP[2]}})
    return file


@pytest.fixture(scope="module")
def page(report):
    with chromium() as browser:
        page = browser.new_context(offline=True).new_page()
        page.problems = []
        page.on("pageerror", lambda error: page.problems.append(str(error)))
        page.on("console", lambda message: message.type == "error" and page.problems.append(message.text))
        page.on("request", lambda r: r.url == report.as_uri() or page.problems.append(r.url))
        page.goto(report.as_uri())
        page.wait_for_selector("body[data-drawn]")
        yield page


def test_charts_hold_the_runs_numbers(report, evaluation):
    figures = {name.split("-")[0]: figure for name, figure in reversed(figures_in(report).items())}
    for trace, strategy in zip(figures["score"]["data"], evaluation.rows, strict=True):
        assert trace["x"] == [evaluation.scores[strategy]["유사도"]]
        high = trace["x"][0] + trace["error_x"]["array"][0]
        assert high == pytest.approx(evaluation.intervals[strategy]["유사도"][1])
    assert (figures["loss"]["data"][0]["x"], figures["loss"]["data"][0]["y"]) == ([0.5, 1, 2], [3, 2.5, 2])
    assert figures["speed"]["data"][0]["y"] == [4e6] * 4


def test_every_chart_is_drawn_without_network_or_errors(page):
    assert page.locator(".chart").count() == page.locator(".chart:has(.point)").count() == 6
    assert page.problems == []


def test_tables_show_scores_and_neighbours(page, model, evaluation):
    row = page.locator("#scores tr", has_text="default").inner_text()
    assert row.startswith("concat")
    assert f"{evaluation.scores['concat']['유사도']:.3f}" in row
    first = page.locator("#neighbours tbody tr").first
    word = first.locator("th").inner_text()
    for column, strategy in enumerate(("W", "V", "concat", "mean")):
        expected = [other for other, _ in model.vectors(strategy).most_similar(word, topn=6)]
        assert first.locator("td").nth(column).locator("bdi").all_inner_texts() == expected


def test_the_page_opens_with_its_verdict_and_its_terms(page, evaluation):
    _title, _facts, verdict, *terms = filter(None, page.inner_text("main").splitlines()[:16])
    assert verdict == strategy_verdict(evaluation) and terms[:8:2] == ["W", "V", "concat", "mean"]


@pytest.mark.parametrize(
    ("noise", "expected"),
    [
        ((1.5, 0), "With one seed, the best vectors are V, which beat W"),
        ((0, 9), "With one seed, the best vectors are W, which beat "),
        ((0, 0), "With one seed, no vectors are clearly best on planted: W leads"),
        ((0.1, None), "This model has only W, which scores 0.9"),
    ],
)
def test_the_verdict_follows_the_planted_truth(noise, expected):
    random, words = np.random.default_rng(0), [f"w{i}" for i in range(400)]
    truth = unit(random.standard_normal((400, 8), np.float32))
    W, V = (
        None if scale is None else truth + scale * random.standard_normal((400, 8), np.float32)
        for scale in noise
    )
    ratings = np.einsum("nd,nd->n", truth[::2], truth[1::2])
    benchmark = Similarity("planted", list(zip(words[::2], words[1::2], strict=True)), ratings)
    model = Model(words, np.ones(400, int), W, V, Tokenizer("keys"))
    assert strategy_verdict(evaluate(model, [benchmark])).startswith(expected)
    assert strategy_verdict(evaluate(model, load_benchmarks())).startswith("No benchmark covers")


def test_only_settings_that_apply_are_shown():
    plain = Settings().changed({"train.workers": 1})
    other = plain.changed({"loss.name": "softmax", "model.architecture": "cbow", "model.max_n": 5})
    shown, other_shown = plain.reported().keys(), other.reported().keys()
    assert shown - other_shown == {"loss.negatives", "loss.exponent", "train.faster_rare_words"}
    assert {key.removeprefix("model.") for key in other_shown - shown} == {
        *("cbow_gradient", "min_n", "buckets", "jamo")
    }
    assert not shown & {"corpus.walks", "corpus.path", "train.merge", "train.batch", "ray.dashboard"}


def test_users_text_stays_text(page):
    assert page.title() == page.inner_text("h1") == "한국어 " + MARKUP[0]
    assert page.inner_text("#settings dd") == MARKUP[2]
    assert "<b>bold</b> (4 of 4)" in page.locator(".categories .ytick").all_text_contents()
    hovered = set()
    for point in page.locator(".map .point").all():
        point.hover(force=True)
        page.wait_for_selector(".map .hovertext")
        hovered.add(page.locator(".map .hovertext tspan.line").first.text_content())
        page.evaluate("Plotly.Fx.unhover(document.querySelector('.map'))")
        page.wait_for_timeout(60)  # plotly drops hovers that follow each other within 50 ms
    assert hovered == set(WORDS)
    assert page.evaluate("window.ran") is None and page.locator("img").count() == 0


def test_zooming_the_map_shows_every_label(page):
    page.evaluate("Plotly.restyle(document.querySelector('.map'), {text: [[]]})")
    page.evaluate("Plotly.relayout(document.querySelector('.map'), {'xaxis.range': [0.4, 0.5]})")
    page.wait_for_function(
        f"() => document.querySelector('.map').data[0].text.filter(Boolean).length == {len(WORDS)}"
    )
    page.evaluate("Plotly.relayout(document.querySelector('.map'), {'xaxis.range': [-0.05, 1.05]})")
    assert page.problems == []


@pytest.mark.parametrize("size", [1, 2, 3, 6])
@pytest.mark.parametrize("scale", [0, 1])
def test_a_tiny_or_untrained_model_still_gets_a_page(model, tmp_path, size, scale):
    tiny = replace(
        model, words=WORDS[:size], counts=model.counts[:size], W=model.W[:size, :1] * scale, V=None
    )
    tiny = replace(tiny, info={})
    write_report(tmp_path / "report.html", tiny, evaluate(tiny, []), {}, "tiny", {})
    (figure,) = figures_in(tmp_path / "report.html").values()
    assert len(figure["data"][0]["x"]) == size


def test_the_map_keeps_clusters_together():
    random = np.random.default_rng(0)
    cluster = np.arange(200) % 20
    points = project(unit(np.eye(32)[cluster] + random.normal(0, 0.1, (200, 32))).astype(np.float32))
    distances = np.linalg.norm(points[:, None] - points, axis=2) + np.eye(200) * 9
    assert (cluster[distances.argmin(axis=1)] == cluster).mean() > 0.97


def test_the_map_is_the_same_on_any_number_of_threads():
    vectors = unit(np.random.default_rng(0).standard_normal((40, 8), np.float32))
    with threadpool_limits(1):
        expected = project(vectors)
    assert np.array_equal(project(vectors), expected)
