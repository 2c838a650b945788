"""The report on items, as a browser shows it."""

import re
from dataclasses import replace

import numpy as np
import pytest

import w2v
from tests.browser import chromium
from tests.planted import planted_events
from w2v.evaluation.next_item import NextItem
from w2v.evaluation.scores import evaluate
from w2v.report.items import example_histories
from w2v.report.page import write_report


@pytest.mark.filterwarnings("error")
def test_the_item_report_names_items_and_tests_recommend_against_the_best_baseline(tmp_path):
    model = w2v.train(planted_events(), kind="events", context="right", dim=16, threads=1)
    assert model.default_scorer != "W" and not model.info["warnings"]
    lines = [np.array([model.keys.find(f"item {n + step}") for step in range(4)]) for n in range(10, 110)]
    benchmark = NextItem(model.words, lines, baselines={"cooccurrence": np.ones(len(lines))})
    evaluation = evaluate(replace(model, W=model.W[::-1]), [benchmark])
    labels = {word: f"<b>Film</b> {word[5:]}" for word in model.words}
    histories = example_histories(model, benchmark)
    file = tmp_path / "report.html"
    write_report(file, model, evaluation, {}, "shop", {}, labels=labels, noun="item", histories=histories)
    with chromium() as browser:
        page = browser.new_page()
        page.goto(file.as_uri())
        verdict, text = page.inner_text("#verdict"), page.inner_text("main")
        rows = {row.split("\t")[0]: row for row in page.locator("#scores tr").all_inner_texts()}
        similar = page.locator("#similar li").all_inner_texts()
        examples = page.locator("#histories tbody tr").all_inner_texts()
    assert "first 10 recommendations" in verdict and "cooccurrence, wins with 100.0%" in verdict
    assert "▼" in rows["recommend"] and "against cooccurrence" in rows["recommend"]
    assert not set("▲▼≈") & set(rows["cooccurrence"] + rows["popularity"])
    assert len(similar) == 9 * 6 and all(line.startswith("<b>Film</b> ") for line in similar)
    assert len(examples) == 4 and all("hit" in example for example in examples)
    assert not re.search(r"\bwords?\b", text)
