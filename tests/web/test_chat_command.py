"""From `wgfuse chat --web` to an answer in the tab."""

import http.client
from contextlib import closing
from urllib.parse import urlsplit

import pytest
from support.commands import serving
from support.effort import rarely
from support.language import ANSWER, QUESTION, SMOLLM2, save_reciter
from support.pages import reach, say


@pytest.mark.parametrize(("model", "answer"), [(None, "42"), rarely(SMOLLM2, ANSWER)])
def test_it_answers_as_it_does_from_python(model, answer, tab, tmp_path):
    model = model or save_reciter(
        tmp_path / "model", lambda encode: [*encode("\n42"), 2], num_hidden_layers=1
    )
    with serving("chat", model, "--web", TMPDIR=str(tmp_path)) as (process, url):
        tab.goto(url)
        assert reach(tab, "ready") == ""
        assert say(tab, QUESTION[0]["content"])[0] == answer

        with closing(http.client.HTTPConnection(urlsplit(url).netloc)) as connection:
            connection.request("GET", "/", headers={"Host": "another.example"})
            assert connection.getresponse().status == 403
        assert list(tmp_path.glob("wgfuse-*"))
        process.terminate()
        assert process.wait(60) == 0 and not list(tmp_path.glob("wgfuse-*"))
