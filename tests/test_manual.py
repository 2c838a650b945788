"""The manual is the test of the public interface: its examples must run, and its links must lead somewhere.

A Python example may take some names and files for granted. If a new one needs another, add it to
`names_taken_for_granted` or to `example_files`.
"""

import ast
import re
import shlex
import shutil
import textwrap
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from urllib.parse import unquote

import pandas as pd
import pytest

import w2v
from tests.planted import planted_edges, planted_events, planted_lines
from w2v.cli.arguments import make_parser
from w2v.config.overrides import settings_of
from w2v.config.tune import TuneSettings
from w2v.orchestration.command_line import compose

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)

EXAMPLE_WORDS = "the of king queen man woman france paris london seoul cheese cat dog happy unhappy".split()  # noqa: SIM905
EXAMPLE_ITEMS = {"item 0": "whole milk", "item 1": "yogurt"}
NEED_SERVICES = ("ray", "mlflow", "w2v.workflows")
"""An example that imports one of these starts Ray or reads a tracking store. Only its imports are run."""
CONFIG_OF_PROGRAM = {
    "w2v-train": "config",
    "workflows/run.py": "config",
    "w2v-tune": "search",
    "workflows/tune.py": "search",
}


@dataclass(frozen=True)
class Block:
    page: Path
    line: int
    code: str

    def __str__(self):
        return f"{self.page.name}:{self.line}"


def blocks(page, language):
    text = page.read_text(encoding="utf-8")
    return [
        Block(page, text.count("\n", 0, fence.start(2)) + 1, textwrap.dedent(fence[2]))
        for fence in FENCE.finditer(text)
        if fence[1] == language
    ]


# Python examples


def planted_sentences():
    """The planted corpus, in which some words are renamed to those that the examples ask about."""
    names = dict(enumerate(EXAMPLE_WORDS))
    return [[names.get(word, f"w{word}") for word in line] for line in planted_lines(300).tolist()]


@pytest.fixture(scope="module")
def example_files(tmp_path_factory):
    """A folder with the runs and files that examples open. The model has subwords, so any word will do."""
    folder = tmp_path_factory.mktemp("manual")
    texts = [" ".join(sentence) for sentence in planted_sentences()]
    model = w2v.train(texts, dim=16, epochs=1, threads=1, max_n=4, buckets=1000)
    for run in ("my-run", "outputs/my-run"):
        model.save(folder / run / "model")
    (folder / "corpus.txt").write_text("\n".join(texts))
    (folder / "pairs.csv").write_text("king,queen,9\nman,woman,8\ncat,paris,1\n")
    return folder


def names_taken_for_granted():
    sentences = planted_sentences()
    texts = [" ".join(sentence) for sentence in sentences]
    events = pd.DataFrame(planted_events(users=100, items=20), columns=["user", "item", "time"])
    return {
        "w2v": w2v,
        "model": w2v.load("my-run"),
        "sentences": sentences,
        "texts": texts,
        "new_texts": texts[:100],
        "frame": events.replace(EXAMPLE_ITEMS),
        "edges": planted_edges(),
    }


def imports_of(tree):
    return [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]


def needs_services(tree):
    for node in imports_of(tree):
        modules = [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
        if any(module.startswith(NEED_SERVICES) for module in modules):
            return True
    return False


@pytest.mark.filterwarnings("ignore::UserWarning")  # so small a corpus gives poor vectors, and w2v says so
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_python_examples_run(page, example_files, tmp_path, monkeypatch):
    """A page's examples run in order, so a later one may use what an earlier one made."""
    shutil.copytree(example_files, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    names = names_taken_for_granted()
    for block in blocks(page, "python"):
        tree = ast.parse(block.code)
        ast.increment_lineno(tree, block.line - 1)  # a traceback then shows the page's own line
        if needs_services(tree):
            tree.body = imports_of(tree)
        exec(compile(tree, page, "exec"), names)


# Commands


def commands(programs):
    """The program and its arguments, as parameters of a test, for each use of these in a shell block."""
    uses = []
    for page in PAGES:
        for block in blocks(page, "sh"):
            for line in block.code.replace("\\\n", " ").splitlines():
                for words in simple_commands(line):
                    program, *arguments = from_program(words)
                    if program in programs:
                        uses.append(pytest.param(program, arguments, id=str(block)))
    return uses


def simple_commands(line):
    """The words of each command in a line, which operators such as `&&`, `|` and `>` separate."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    parts = [[]]
    for word in lexer:
        if set(word) <= set(lexer.punctuation_chars):
            parts.append([])
        else:
            parts[-1].append(word)
    return [words for words in parts if words]


def from_program(words):
    """A command without any wrapper before a workflow, such as `python` or `ray job submit --`."""
    for index, word in enumerate(words):
        if word in CONFIG_OF_PROGRAM:
            return words[index:]
    return words


def runs_of(arguments):
    """The overrides of each run that a workflow's arguments ask for. A sweep has several."""
    overrides = [word for word in arguments if "=" in word and not word.startswith("-")]
    if not {"-m", "--multirun"} & set(arguments):
        return [overrides]
    choices = []
    for override in overrides:
        key, _, value = override.partition("=")
        values = [value] if value.startswith("[") else value.split(",")
        choices.append([f"{key}={choice}" for choice in values])
    return [list(run) for run in product(*choices)]


@pytest.mark.parametrize(("program", "arguments"), commands(["w2v"]))
def test_w2v_commands_are_accepted(program, arguments):
    try:
        make_parser().parse_args(arguments)
    except SystemExit as stop:
        assert stop.code == 0  # as after --help or --version


@pytest.mark.parametrize(("program", "arguments"), commands(CONFIG_OF_PROGRAM))
def test_workflow_commands_give_valid_settings(program, arguments):
    for overrides in runs_of(arguments):
        config = compose(overrides, CONFIG_OF_PROGRAM[program])
        if config.get("run", {}).get("resume"):
            continue  # the rest of its settings are in a stored run
        settings_of(config)
        if "tune" in config:
            TuneSettings.checked(config["tune"], "tune.")


def test_examples_of_each_kind_are_found():
    """Otherwise a change to the pages' markup would leave the tests above with nothing to check."""
    assert any(blocks(page, "python") for page in PAGES)
    assert all(commands([program]) for program in ("w2v", "w2v-train", "w2v-tune"))


# Links


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """The anchor of each heading, as GitHub makes them."""
    headings = re.findall(r"^#+ +(.*)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_reach_a_file_and_a_heading(page):
    without_code = re.sub(r"`[^`\n]*`", "", prose(page))
    broken = []
    for link in re.findall(r"\]\(([^)\s]+)\)", without_code):
        if re.match(r"\w+:", link):  # an address on the web
            continue
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []
