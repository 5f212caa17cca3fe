"""A real model, from `wgfuse chat --web` to its answer in the tab."""

import http.client
from contextlib import closing
from urllib.parse import urlsplit

from support.commands import serving
from support.language import ANSWER, QUESTION, SMOLLM2
from support.pages import reach, say


def test_it_answers_as_it_does_from_python(tab, tmp_path):
    with serving("chat", SMOLLM2, "--web", TMPDIR=str(tmp_path)) as (process, url):
        tab.goto(url)
        assert reach(tab, "ready") == ""
        assert say(tab, QUESTION[0]["content"])[0] == ANSWER

        with closing(http.client.HTTPConnection(urlsplit(url).netloc)) as connection:
            connection.request("GET", "/", headers={"Host": "another.example"})
            assert connection.getresponse().status == 403
        assert list(tmp_path.glob("wgfuse-*"))
        process.terminate()
        assert process.wait(60) == 0 and not list(tmp_path.glob("wgfuse-*"))
