"""Asks Tint, Chromium's WGSL compiler, what it thinks of some kernels."""

_COMPILE = """async (sources) => {
    const adapter = await navigator.gpu.requestAdapter();
    const device = await adapter.requestDevice({ requiredFeatures: ["subgroups"] });
    return Promise.all(sources.map(async (code) => {
        const { messages } = await device.createShaderModule({ code }).getCompilationInfo();
        return messages.map((m) => `${m.lineNum}: ${m.type}: ${m.message}`);
    }));
}"""


def complaints(browser, folder, sources):
    """The errors and warnings for each source that has any."""
    if not sources:
        return {}
    blank = folder / "blank.html"  # There is no WebGPU at about:blank.
    blank.write_text("<!doctype html>")
    with browser.new_page() as page:
        page.goto(blank.as_uri())
        found = page.evaluate(_COMPILE, list(sources))
    return {source: lines for source, lines in zip(sources, found, strict=True) if lines}
