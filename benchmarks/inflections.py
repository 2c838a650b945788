"""Writes Korean analogies of inflected forms from a corpus's own words.

An example is 학교는 : 학교를 :: 정부는 : 정부를. Kiwi finds each word's stem and ending, so the questions
are model-labelled. Run it as `python -m benchmarks.inflections CORPUS OUTPUT`.
"""

import argparse
import tempfile
from collections import defaultdict
from itertools import combinations
from pathlib import Path

import numpy as np

from w2v.config.settings import Settings
from w2v.corpus.mappers import map_here
from w2v.inputs import Inputs, unheard
from w2v.io.folder import Folder

STEM_TAGS = ("NNG", "NNP", "VV", "VA")
"""Kiwi's tags for nouns, names, verbs and adjectives."""
CATEGORIES = 30
"""The number of pairs of endings that are asked about. They are those which the most stems have."""
QUESTIONS = 200
"""The most questions in a category."""


def forms_by_ending(words: list[str]) -> dict[str, dict[str, str]]:
    """The inflected forms, by ending and then by stem. Of two words for one form, the first is taken."""
    from kiwipiepy import Kiwi

    forms: dict[str, dict[str, str]] = defaultdict(dict)
    for word, (stem, *rest) in zip(words, Kiwi().tokenize(words), strict=True):
        if rest and stem.tag.startswith(STEM_TAGS) and rest[-1].tag.startswith(("J", "E")):
            ending = "+".join(f"{morpheme.form}/{morpheme.tag}" for morpheme in rest)
            forms[ending].setdefault(stem.form, word)
    return forms


def analogies(words: list[str]) -> list[str]:
    """The lines of an analogy file on these words, which are in order of frequency."""
    forms, random = forms_by_ending(words), np.random.default_rng(0)
    shared_stems = {
        (a, b): sorted(forms[a].keys() & forms[b].keys()) for a, b in combinations(sorted(forms), 2)
    }
    lines = []
    for a, b in sorted(shared_stems, key=lambda pair: -len(shared_stems[pair]))[:CATEGORIES]:
        stems = shared_stems[a, b]
        drawn = {(first, second) for first, second in random.choice(stems, (QUESTIONS, 2)) if first != second}
        lines.append(f": {a} {b}")
        lines += [
            " ".join(forms[ending][stem] for stem in pair for ending in (a, b)) for pair in sorted(drawn)
        ]
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="a file or a folder of Korean text")
    parser.add_argument("output", type=Path, help="the analogy file to write")
    arguments = parser.parse_args()
    settings = Settings().changed({"corpus.source": "local", "corpus.path": arguments.corpus})
    with tempfile.TemporaryDirectory() as cache:
        words = Inputs.open(settings).encode(Folder.at(cache), map_here, unheard).words()
    in_hangul = [
        word
        for word in words[: settings.evaluation.analogy_vocabulary]
        if "가" <= min(word) <= max(word) <= "힣"
    ]
    arguments.output.write_text("\n".join(analogies(in_hangul)) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
