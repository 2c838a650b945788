import re
import runpy
from pathlib import Path


def test_the_quickstart_finds_countries(capsys):
    runpy.run_path(str(Path(__file__).parents[1] / "examples/quickstart.py"), run_name="__main__")
    neighbours, wordsim, *_, saved = capsys.readouterr().out.splitlines()
    assert re.search("britain|italy|spain|netherlands|belgium|germany|prussia", neighbours)
    assert float(re.search(r"wordsim353: W (\S+),", wordsim)[1]) > 0.25 and "dim 128" in saved
