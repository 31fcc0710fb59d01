"""What scripts/check-debian refuses, all before it needs root or the network."""

import pytest
from conftest import ROOT, run


@pytest.mark.parametrize(
    "words, status, complaint",
    [
        (["."], 1, "exists; name a new folder"),
        (["--reuse", "."], 1, "this script did not make"),
        (["--copy", "none.deb", "new"], 1, "none.deb, which is not a file"),
        (["--cache"], 2, "usage:"),
        ([], 2, "usage:"),
    ],
)
def test_refusals_change_nothing(tmp_path, words, status, complaint):
    done = run(ROOT / "scripts/check-debian", *words, cwd=tmp_path, status=status)
    assert complaint in done.stderr and not list(tmp_path.iterdir())
