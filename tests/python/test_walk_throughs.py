"""The first search and the survey give what their pages say. test_fit.py and test_ingest.py follow the other two."""

import json

import manual
import pandas as pd
import pytest


def test_a_first_search(program, tmp_path):
    manual.follow(manual.commands("first-search.md"), program, tmp_path)
    found = pd.read_csv(tmp_path / "results/candidates.csv")
    assert list(found.time_s) == pytest.approx([2, 7], abs=0.01)
    assert list(found.dm) == pytest.approx([300, 650], rel=0.02)
    assert list(found.snr) == pytest.approx([30, 12], abs=2)
    assert found.score.min() > 0.9
    rejected = pd.read_csv(tmp_path / "results/rejected.csv")
    assert list(rejected.time_s[rejected.reason == "zero-dm"]) == pytest.approx([5], abs=0.01)
    assert (tmp_path / "results/plots/candidate-000001.png").is_file()
    assert list(pd.read_csv(tmp_path / "zapped/candidates.csv").dm) == pytest.approx([300], rel=0.02)


def test_a_survey(program, tmp_path):
    printed = manual.follow(manual.commands("survey.md"), program, tmp_path)
    assert (printed.count("survey/p3.fil"), printed.count("Crab")) == (1, 0)
    found = pd.read_csv(tmp_path / "results/candidates.csv")
    assert list(found.known.fillna("new")) == ["Crab"] * 5 + ["new"]
    burst = found.iloc[-1]
    assert burst.dm == pytest.approx(800, rel=0.02)
    assert burst.dm > 2 * burst.dm_galaxy
    assert burst.false_is_limit == 1
    assert json.loads((tmp_path / "results/summary.json").read_text())["seconds_searched"] == pytest.approx(40)
    assert (tmp_path / "results/plots/overview.png").is_file()
    assert [cut.name for cut in (tmp_path / "cuts").iterdir()] == [f"p3_{burst.id}.fil"]
