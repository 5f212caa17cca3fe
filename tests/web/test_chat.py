"""The chat page, with small models."""

import re
import shutil

import pytest
from support.effort import THOROUGH
from support.language import load, save_reciter, shrink_hardware_tiling, small
from support.llm_files import save_gguf, save_safetensors
from support.pages import KEEP_DEVICE, fill, hosting, press, reach, say
from support.tuned import at_default_limits
from support.vocabularies import save_tiny_tokenizer

import wgfuse
from wgfuse.llm import portable
from wgfuse.llm.tensor import Type
from wgfuse.web import model_files

HOSTILE = "</script><img src=x onerror=console.log(1)><!--"
LONG_ROPE = {
    "original_max_position_embeddings": 96,
    "rope_parameters": {
        "rope_type": "longrope",
        "rope_theta": 500.0,
        "partial_rotary_factor": 0.75,
        "short_factor": [1, 1.1, 1.2, 1.3, 1.4, 1.5],
        "long_factor": [2, 3, 5, 8, 13, 21],
    },
}
AS_HARDWARE = """Object.defineProperty(GPUDevice.prototype, "adapterInfo", {
    get: () => ({ vendor: "acme", architecture: "one", device: "", description: "" }),
})"""
# A software adapter takes many seconds to compile a model's kernels, at each visit. So visits that
# only download get empty ones, until the test sets `sessionStorage.compile`.
NO_KERNELS = """if (!sessionStorage.compile) {
    const create = GPUDevice.prototype.createShaderModule;
    GPUDevice.prototype.createShaderModule = function ({ code }) {
        const empty = "@compute @workgroup_size(1) fn main() {}";
        const large = code.includes("var<workgroup>") && !code.includes("fn check_sums");
        return create.call(this, { code: large ? empty : code });
    };
}"""


@pytest.fixture
def as_hardware(request, tab, monkeypatch):
    """The page takes the kernels for a real GPU. With small tiles, a prompt needs many batches."""
    shrink = getattr(request, "param", None) == "small tiles"
    tiling = shrink_hardware_tiling(monkeypatch, shrink)._replace(integers_from=None)
    monkeypatch.setitem(portable.TILINGS, "hardware", tiling)
    tab.add_init_script(AS_HARDWARE)


def open_chat(tab, url):
    tab.goto(url)
    assert reach(tab, "ready") == ""
    tab.get_by_text("Settings").click()


def converse(tab, model, questions, opening=(), **options):
    """Each reply must be Python's. Gives the last one's note."""
    messages = list(opening)
    for question in questions:
        messages.append({"role": "user", "content": question})
        reply = model.chat(messages, **options)
        messages.append({"role": "assistant", "content": "".join(reply)})
        text, note = say(tab, question)
        assert text == messages[-1]["content"]
        assert re.match(rf"{len(reply.token_ids)} tokens, [\d.]+ tokens/s\.", note)
    return note


@pytest.mark.thorough
@pytest.mark.parametrize("as_hardware", ["small tiles", "real tiles"], indirect=True)
def test_a_conversation_is_pythons(tab, tmp_path, as_hardware):
    """It passes from one rope to the other, outgrows its first cache, and fills the context."""
    oracle = small("phi3", num_hidden_layers=1, max_position_embeddings=512, **LONG_ROPE)
    folder = save_tiny_tokenizer(save_safetensors(oracle, tmp_path / "model"))
    options = {"temperature": 0.9, "top_p": 0.9, "seed": 2**63 + 5, "frequency_penalty": 0.2}
    wgfuse.export_model(tmp_path / "site", folder, context=340, system="Be brief.", **options)
    model, system = load(folder, context=340), [{"role": "system", "content": "Be brief."}]
    with hosting(tmp_path / "site") as (url, asked):
        open_chat(tab, url)
        assert any("hardware" in path for path in asked)
        fill(tab, **{"Max tokens": 70, "Top-k": 40, "Repetition penalty": 1.1})
        options |= {"max_tokens": 70, "top_k": 40, "repetition_penalty": 1.1}
        questions = ["Hello", "Où est <|im_end|>?\n🙂", "The quick brown fox"]
        assert "The context is full." in converse(tab, model, questions, system, **options)

        fill(tab, Message="And then?")
        assert "the context holds 340" in press(tab, "Send", "ready")
        assert tab.get_by_label("Message", exact=True).input_value() == "And then?"
        assert press(tab, "New chat", "ready") == ""
        fill(tab, **{"System message": "", "Temperature": 0, "Max tokens": 5})
        options |= {"temperature": 0, "max_tokens": 5}
        assert "Cut short" in converse(tab, model, ["Hello"], **options)
        assert tab.locator("#turns p").count() == 2


@pytest.mark.thorough
def test_a_gguf_file_of_mixed_types(tab, tmp_path, as_hardware):
    """It needs every kernel, and its Q, K and V differ in format."""
    types = lambda name: Type.Q8_0 if "attn_v" in name else Type.Q5_1 if "ffn" in name else Type.F16
    oracle, vocabulary = small("qwen3", num_hidden_layers=1), save_tiny_tokenizer(tmp_path / "text")
    path = save_gguf(oracle, tmp_path / "model.gguf", types, vocabulary)
    options = {"temperature": 0.9, "seed": 5, "max_tokens": 6}
    wgfuse.export_model(tmp_path / "site", path, cache="int8", **options)
    with hosting(tmp_path / "site") as (url, _):
        open_chat(tab, url)
        converse(tab, load(path, cache="int8", device=at_default_limits()), ["Hello"], **options)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Its model says some HTML, again and again. Its weights come in several shards."""
    root = tmp_path_factory.mktemp("chat")
    script = lambda encode: encode("assistant\n")[-1:] + encode("<b x=1>é&") + encode("<")
    folder = save_reciter(
        root / "<i>&amp;", script, num_hidden_layers=1, max_position_embeddings=8192
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(model_files, "SHARD_WORDS", 10_000)
        wgfuse.export_model(root / "site", folder, system=HOSTILE, temperature=0)
    return root / "site"


@pytest.mark.thorough
def test_text_stays_text_and_a_reply_streams_until_it_is_stopped(tab, site):
    scripts = re.findall(
        r"<script(?! type=.application/json)[^>]*>(.*?)</script>",
        (site / "index.html").read_text("utf-8"),
        re.S,
    )
    assert 0 < len("".join(scripts).encode()) < 60_000
    tab.add_init_script(KEEP_DEVICE)
    with hosting(site) as (url, asked):
        open_chat(tab, url)
        assert "<i>&amp;" in tab.inner_text("h1")
        assert tab.get_by_label("System message").input_value() == HOSTILE
        asked.clear()
        tab.get_by_label("Message", exact=True).fill(HOSTILE)
        tab.keyboard.press("Enter")
        tab.locator(".assistant[aria-busy]", has_text="<b x=1>é&" * 2).wait_for()
        assert press(tab, "Stop", "ready") == ""
        assert tab.inner_text(".assistant small").endswith("tokens/s. Stopped.")
        assert tab.inner_text(".user") == HOSTILE
        assert tab.locator("b, img, i").count() == 0
        assert asked == []

        tab.evaluate("device.destroy()")
        fill(tab, Message="Still there?", **{"Max tokens": 3})
        assert "lost" in press(tab, "Send", "failed")
        assert press(tab, "Try again", "ready") == ""
        assert say(tab, "Still there?")[0] == "<b "
        assert tab.locator("#turns p").count() == 4


def test_downloads_are_verified_kept_and_taken_up_again(tab, site, tmp_path):
    site = shutil.copytree(site, tmp_path / "site")
    first, second, *rest = shards = sorted(site.glob("files/weights-*"))
    assert len(rest) >= 2
    cuts, sound = [f"/files/{first.name}"], second.read_bytes()
    second.write_bytes(bytes([sound[0] ^ 1]) + sound[1:])

    def cut(handler):
        if handler.path not in cuts:
            return False
        cuts.clear()
        handler.send_response(200)
        handler.send_header("Content-Length", str(first.stat().st_size))
        handler.end_headers()
        return handler.wfile.write(first.read_bytes()[:1000])

    tab.add_init_script(NO_KERNELS)
    with hosting(site, cut) as (url, asked):
        tab.goto(url)
        assert f"{second.name} could not be downloaded: it is damaged" in reach(tab, "ready")
        second.write_bytes(sound)
        assert press(tab, "Try again", "ready") == ""
        counts = [asked.count(f"/files/{shard.name}") for shard in shards]
        assert counts == [2, 4] + [1] * len(rest)
        assert tab.eval_on_selector("progress", "(bar) => bar.value / bar.max") == 1
        (complaint,), tab.noise[:] = tab.noise, []
        assert "ERR_CONTENT_LENGTH_MISMATCH" in complaint

        asked.clear()
        open_chat(tab, url)
        assert asked == ["/"]

        spoil = "async (path) => (await caches.open('wgfuse /')).put(path, new Response('junk'))"
        tab.evaluate(spoil, f"files/{first.name}")
        if THOROUGH:
            tab.evaluate("sessionStorage.compile = true")
        open_chat(tab, url)
        assert asked == ["/", "/", f"/files/{first.name}"]
        if THOROUGH:
            fill(tab, **{"Max tokens": 7})
            assert say(tab, "Hello")[0] == "<b x=1>"

        tab.get_by_role("button", name="Remove it").click()
        tab.get_by_text("no longer stored").wait_for()
        assert (
            tab.evaluate("async () => (await (await caches.open('wgfuse /')).keys()).length") == 0
        )


def test_a_page_on_a_disk_says_how_to_serve_it(tab, site):
    tab.goto((site / "index.html").as_uri())
    assert "python -m http.server" in reach(tab, "ready")
