import json
import re
import shutil

import pytest

from ovrl.cli import main

HOSTILE = "<img src=x onerror=alert(1)> $a_$"


@pytest.fixture(scope="module")
def scored(cloned, tmp_path_factory):
    out = tmp_path_factory.mktemp("scored")
    main(f"evaluate --run {cloned} --out {out} --limit 2 --videos 1".split())
    return out


def test_the_page_holds_everything_it_shows(scored):
    page = (scored / "report.html").read_text()
    sources = re.findall(r'(?:src|href)="([^;"]*)', page)
    assert set(sources) == {"data:image/svg+xml", "data:video/mp4"} and len(sources) >= 4
    assert "not the paper&#39;s benchmark" in page and "oracle" in page


def test_text_from_files_stays_text_and_unlike_runs_are_marked(scored, tmp_path):
    other = shutil.copytree(scored, tmp_path / "other")
    results = json.loads((other / "results.json").read_text())
    results |= {"by_scene": {HOSTILE: results}, "sliding": True, "seen_by_policy": [HOSTILE]}
    (other / "results.json").write_text(json.dumps(results | {"by_scene": {HOSTILE: results["baselines"]["random"]}}))
    main(["report", str(scored), str(other), "--labels", json.dumps(["plain", HOSTILE]), "--out", str(tmp_path)])
    page = (tmp_path / "report.html").read_text()
    assert "<img src=x" not in page and page.count("&lt;img src=x") >= 4
    assert "not directly comparable" in page
