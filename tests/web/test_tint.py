"""Every test's kernels go to Chromium at the end of the run. These are the gaps in that."""

from support.tint import complaints

from wgfuse.compiler.emit.wgsl import library


def test_the_whole_library_is_accepted(browser, tmp_path):
    tallies = "@group(0) @binding(0) var<storage, read_write> tallies: array<atomic<u32>>;\n"
    source = "var<private> wg_zero: u32;\n" + tallies + "".join(library.functions().values())
    source += "alias wg_f64 = vec2u;\nalias wg_f64x2 = array<wg_f64, 2>;\n"
    assert complaints(browser, tmp_path, [source]) == {}


def test_what_only_chromium_rejects_is_reported(browser, tmp_path):
    good, bad = (f"fn f() -> f32 {{ return bitcast<f32>({x}u); }}" for x in ("0", "0x7f800000"))
    found = complaints(browser, tmp_path, [good, bad])
    assert list(found) == [bad]
    assert found[bad][0].startswith("1: error: ")
