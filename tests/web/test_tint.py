"""Every test's kernels go to Chromium at the end of the run. These are the gaps in that."""

from support.tint import complaints

from wgfuse.core.wgsl.library import standard_library


def test_the_whole_library_is_accepted(browser, tmp_path):
    source = "".join(each.code for each in standard_library())
    assert complaints(browser, tmp_path, [source]) == {}


def test_what_only_chromium_rejects_is_reported(browser, tmp_path):
    good, bad = (f"fn f() -> f32 {{ return bitcast<f32>({x}u); }}" for x in ("0", "0x7f800000"))
    found = complaints(browser, tmp_path, [good, bad])
    assert list(found) == [bad]
    assert found[bad][0].startswith("1: error: ")
