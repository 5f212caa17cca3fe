"""Asks Tint, Chromium's WGSL compiler, what it thinks of some kernels."""

BATCH = 200  # Kernels. A thorough run has thousands, and the page holds a whole batch at once.

_COMPILE = """async (sources) => {
    const adapter = await navigator.gpu.requestAdapter();
    const device = await adapter.requestDevice({ requiredFeatures: ["subgroups"] });
    const found = await Promise.all(sources.map(async (code) => {
        const { messages } = await device.createShaderModule({ code }).getCompilationInfo();
        return messages.map((m) => `${m.lineNum}: ${m.type}: ${m.message}`);
    }));
    device.destroy();
    return found;
}"""


def complaints(browser, folder, sources):
    """The errors and warnings for each source that has any."""
    if not sources:
        return {}
    blank = folder / "blank.html"  # There is no WebGPU at about:blank.
    blank.write_text("<!doctype html>")
    with browser.new_page() as page:
        page.goto(blank.as_uri())
        sources, found = list(sources), []
        for start in range(0, len(sources), BATCH):
            found += page.evaluate(_COMPILE, sources[start : start + BATCH])
    return {source: lines for source, lines in zip(sources, found, strict=True) if lines}
