"""Maps a function in each of the ways that 64-bit numbers are computed, and compares the bits."""

import base64
import json

import numpy as np

from support.pages import with_modules
from support.tuned import at_default_limits, with_int64_only
from wgfuse.compiler.pipeline import WIDE_INTEGERS
from wgfuse.fusion.unpacking import assembled, unpack

_DEVICES = {
    "emulated": at_default_limits,
    "with int64": with_int64_only,
    "native": lambda: "gpu",
    "cpu": lambda: "cpu",
}
PLACES = list(_DEVICES)

_RUN = """async (program) => {
    const { Runner, openDevice } = await import("./runner.js");
    const runner = await Runner.load(await openDevice(), JSON.parse(program));
    const [results] = await runner.run("map", 1, { fetch: ["results"] });
    return new Uint8Array(results).toBase64();
}"""


def mapped(place, function, *batches):
    return function.map(*batches, in_axes=0, device=_DEVICES[place]())


def in_chromium(browser, function, *batches):
    program = json.dumps(function.program(*batches, in_axes=0).to_json())
    with with_modules(browser) as page:
        words = np.frombuffer(base64.b64decode(page.evaluate(_RUN, program)), np.uint32)
    call = function._call(batches, {}, 0)
    outputs = call.compile(decisions=frozenset([WIDE_INTEGERS])).outputs
    return assembled(outputs, unpack(outputs, words, len(batches[0])))


def assert_same_bits(found, expected, *batches):
    """Of two dicts of arrays. Any NaN will do for another."""
    assert found.keys() == expected.keys()
    for name, theirs in expected.items():
        ours, bits = found[name], f"u{theirs.itemsize}"
        assert ours.dtype == theirs.dtype, name
        same = (ours.view(bits) == theirs.view(bits)) | (np.isnan(ours) & np.isnan(theirs))
        wrong = np.flatnonzero(~same)
        shown = [[each[row].item() for each in (*batches, ours, theirs)] for row in wrong[:5]]
        assert not shown, f"{name} is wrong in {len(wrong)} rows. Given, found, expected: {shown}"
