import json
import shutil

import pytest

from tests.cluster.commands import finish, start


@pytest.mark.slow
def test_the_peers_run_on_the_same_tokens_and_are_plotted(planted, tmp_path):
    (tmp_path / "pairs.txt").write_text("".join(f"w0 w{i} {int(i % 8 == 0)}\n" for i in range(4, 80, 4)))
    given = [*planted, "evaluation.similarity=pairs.txt", "ray.dashboard=false", "run.dir=b"]
    assert "training, × gensim" in finish(start("benchmark.py", *given, cwd=tmp_path))
    results = json.loads((tmp_path / "b/results.json").read_text())
    rows = {row["run"]: row for row in results["rows"]}
    assert set(rows) == {"cached", "gensim"} | ({"fasttext"} if shutil.which("fasttext") else set())
    assert all(row["pairs"] > 0.7 for row in rows.values())
    speeds = [rows[run]["tokens_per_second"] for run in ("cached", "gensim")]
    assert results["ratios"]["training, × gensim"] == pytest.approx(speeds[0] / speeds[1])

    plot = ["benchmark.kind=plot", "benchmark.results=[b/results.json]", "run.dir=p"]
    finish(start("benchmark.py", *plot, cwd=tmp_path))
    assert (tmp_path / "p/speed.png").read_bytes().startswith(b"\x89PNG")
