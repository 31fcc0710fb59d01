from collections import Counter

from conftest import run


def test_no_name_is_defined_twice(build):
    """From a static library the linker would take either, and say nothing."""
    listing = run("nm", "--defined-only", "--extern-only", build / "libheadrace_core.a").stdout
    names = Counter(line.split()[2] for line in listing.splitlines() if " hr_" in line)
    assert len(names) > 500 and [name for name, count in names.items() if count > 1] == []
