"""Hydra sweeps."""

import json

import pytest

import w2v
from tests.browser import compared_in_mlflow
from tests.cluster.commands import finish, start
from tests.planted import planted_text
from w2v.config.overrides import quoted
from w2v.errors import SettingsError
from w2v.orchestration.sweep import Composed, folder_names, job_folders, job_names


def test_jobs_are_named_by_the_overrides_in_which_they_differ():
    jobs = [["seed=1", f"+experiment={name}", f"corpus.path='{path}'"] for name, path in ("ax", "by")]
    assert job_names(jobs) == ["experiment=a,corpus.path=x", "experiment=b,corpus.path=y"]
    assert job_names([["run.storage=s3://key:secret@a"], ["run.storage=null"]])[0].endswith("key:***@a")
    with pytest.raises(SettingsError, match=r"run\.dir cannot be swept"):
        job_names([["run.dir=a"], ["run.dir=b"]])


def test_each_job_gets_a_folder_of_its_own_inside_the_sweeps():
    names = ["path=../글", "path=..\\글", "x=A", "x=a", "x=" + "y" * 300]
    assert folder_names(names) == ["path=.._글", "path=.._글-2", "x=A", "x=a-2", "x=" + "y" * 78]


def test_swept_paths_need_no_quoting():
    assert quoted("corpus.path=가 (1).txt,나.txt", sweep=True) == "corpus.path='가 (1).txt','나.txt'"


def test_hydras_own_sweeps_stay_as_they_are():
    assert quoted("corpus.path=choice(a.txt,b.txt)", sweep=True) == "corpus.path=choice(a.txt,b.txt)"


def test_a_job_keeps_its_folder_when_added_values_change_its_name(tmp_path):
    (tmp_path / "seed=0").mkdir()
    record = {"started": True, "overrides": ["model.dim=32", "seed=0", "ray.dashboard=false"]}
    (tmp_path / "seed=0/run.json").write_text(json.dumps(record))
    jobs = [Composed({}, [f"model.dim={dim}", "seed=0", "run.resume=true"]) for dim in (32, 64)]
    folders = job_folders(tmp_path, jobs, ["model.dim=32", "model.dim=64"])
    assert [folder.name for folder in folders] == ["seed=0", "model.dim=64"]


def test_a_mistake_in_any_job_is_refused_before_the_first_starts(tmp_path):
    assert "model.dim=0 must be" in finish(start("run.py", "-m", "model.dim=8,0", cwd=tmp_path), 2)
    assert "tune.seeds=0 must be" in finish(start("tune.py", "-m", "tune.seeds=1,0", cwd=tmp_path), 2)
    assert not list(tmp_path.iterdir())
    (tmp_path / "a.txt").write_text("one two")
    missing = finish(start("run.py", "-m", "corpus=local", "corpus.path=a.txt,b.txt", cwd=tmp_path), 2)
    assert "b.txt" in missing and "Job 1" not in missing


@pytest.mark.slow
def test_a_sweep_outlives_a_failed_job_resumes_and_ends_with_one_table_and_one_link(tmp_path):
    for name in ("a.txt", "b.txt"):
        (tmp_path / name).write_text(planted_text())
    (tmp_path / "c.txt").write_text("lonely\n")  # refused only once Ray has counted its words
    given = [
        "-m",
        "corpus=local",
        "corpus.path=c.txt,a.txt",
        "model.dim=16",
        "model.sample=0",
        "train.epochs=2",
    ]
    given += ["corpus.holdout=0.1", "ray.dashboard=false", "run.dir=sweep"]
    output = finish(start("run.py", *given, cwd=tmp_path), 2)
    assert "Job 2 of 2: corpus.path=a.txt\n" in output and "1 of 2 jobs failed. corpus.path=c.txt" in output
    assert "run.resume=true" in finish(start("run.py", *given, cwd=tmp_path), 2)

    (tmp_path / "b.txt").replace(tmp_path / "c.txt")
    output = finish(start("run.py", *given, "run.resume=true", cwd=tmp_path))
    assert "has already finished" in output and output.count("Output: ") == 1
    assert not (tmp_path / "outputs").exists()
    folders = [tmp_path / "sweep" / f"corpus.path={name}" for name in ("a.txt", "c.txt")]
    assert sorted((tmp_path / "sweep").iterdir()) == folders and w2v.load(folders[1]).dim == 16

    scores = [json.loads((folder / "metrics.json").read_text())["strategies"] for folder in folders]
    last_table = output.rpartition(" job ")[2]
    for folder, job in zip(folders, scores, strict=True):
        assert f"{folder.name} W {job['W']['hit_rate']:.3f}" in " ".join(last_table.split())
    assert "wordsim353" not in last_table
    shown = compared_in_mlflow(output)
    folders.reverse()  # the page has the jobs' order
    scores.reverse()
    assert shown["Run Name"] == [f"{folder.name} (sweep)" for folder in folders]
    expected = [job["concat"]["mrr"] for job in scores]
    assert list(map(float, shown["concat/mrr"])) == pytest.approx(expected, abs=1e-3)
