import pytest

from w2v.config.settings import Settings
from w2v.corpus.encoding import encode_corpus
from w2v.corpus.mappers import map_here
from w2v.corpus.sources import open_source
from w2v.corpus.tokenizers import load_tokenizer
from w2v.io.folder import Folder


@pytest.fixture
def saved_as(tmp_path):
    """Writes text or bytes under a name, and gives the path."""

    def saved_as(name, content):
        file = tmp_path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return file

    return saved_as


@pytest.fixture
def encode(tmp_path_factory):
    """Encodes a path in this process. Settings are given as `group__key=value`."""
    cache = Folder.at(tmp_path_factory.mktemp("encoded"))

    def encode(path, mapper=map_here, **changes):
        given = {key.replace("__", "."): value for key, value in changes.items()}
        settings = Settings().changed(
            {"corpus.source": "local", "corpus.path": str(path), "vocab.min_count": 1} | given
        )
        tokenizer = load_tokenizer(settings.tokenizer.name, settings.tokenizer.path)
        return encode_corpus(open_source(settings.corpus), tokenizer, settings, cache, mapper)

    return encode
