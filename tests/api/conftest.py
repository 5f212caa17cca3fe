"""A real server on 127.0.0.1, in front of a model that does as each test scripts."""

import http.client
import json
import socket
import threading
from contextlib import ExitStack, closing
from types import SimpleNamespace

import openai
import pytest

from wgfuse.api import create_app
from wgfuse.api.server import ApiServer, claim
from wgfuse.core.errors import ContextError

PATIENCE = 20  # Seconds. Only a failing test waits this long.


class ScriptedReply:
    """Yields a script's strings, raises its exceptions, and at `...` waits to be let go."""

    def __init__(self, model, prompt, settings):
        self.model, self.prompt, self.settings = model, prompt, settings
        self.text, self.token_ids, self.finish_reason = "", [], None
        self.prompt_tokens, self.cached_tokens = len(prompt), 0
        self.held, self.go, self.closed = (threading.Event() for _ in range(3))
        self._script = model.script

    def __iter__(self):
        self.model.ran.append(self.prompt)
        self.cached_tokens = 1
        for step in self._script:
            if step is ...:
                self.held.set()
                self.go.wait(PATIENCE)
            if self.closed.is_set():
                self.finish_reason = "cancelled"
                return
            if isinstance(step, Exception):
                raise step
            if len(self.token_ids) == self.settings["max_tokens"]:
                self.finish_reason = "length"
                return
            if step is not ...:
                self.text += step
                self.token_ids.append(7)
                yield step
        self.token_ids.append(0)
        self.finish_reason = "stop"

    def close(self):
        self.closed.set()
        self.go.set()


class ScriptedModel:
    name, context = "makers/tiny-1.5", 1000
    config, stop_ids = SimpleNamespace(vocabulary=300), frozenset([2])
    tokenizer = SimpleNamespace(
        decode=lambda ids: "".join(map(chr, ids)),
        template_mentions=lambda word, with_tools=False: word in ("tool_calls", "enable_thinking"),
    )

    def __init__(self):
        self.script = ["Can", "berra", " \u2028é😀\n\n"]
        self.before = lambda: None  # Runs where a real model tokenises.
        self.replies, self.ran = [], []
        self._made = threading.Condition()

    def chat(self, messages, **settings):
        return self.generate(messages[-1]["content"], messages=messages, **settings)

    def generate(self, prompt, **settings):
        self.before()
        if len(prompt) > self.context:
            raise ContextError("The prompt is too long.")
        with self._made:
            self.replies.append(ScriptedReply(self, prompt, settings))
            self._made.notify_all()
            return self.replies[-1]

    def reply_to(self, prompt):
        def find():
            return next((reply for reply in self.replies if reply.prompt == prompt), None)

        with self._made:
            return self._made.wait_for(find, PATIENCE)


class RunningServer:
    def __init__(self, stack, model=None, **options):
        self.model, self._stack = model or ScriptedModel(), stack
        app = create_app(self.model, **options)
        self._requests = app.state.requests
        listener = stack.enter_context(claim("127.0.0.1", 0))
        self.port = listener.getsockname()[1]
        ready = threading.Event()
        self._server = ApiServer(app, ready.set)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()
        stack.callback(self.stop)
        assert ready.wait(PATIENCE)

    def stop(self):
        self._server.should_exit = True
        self._thread.join(PATIENCE)
        assert not self._thread.is_alive()

    def holds(self, count):
        return self._requests.wait_for(count, PATIENCE)

    @staticmethod
    def happens(event):
        return event.wait(PATIENCE)

    def client(self, key="unused"):
        client = openai.OpenAI(
            base_url=f"http://127.0.0.1:{self.port}/v1",
            api_key=key,
            max_retries=0,
            timeout=PATIENCE,
            http_client=openai.DefaultHttpxClient(trust_env=False, verify=False),
        )
        return self._stack.enter_context(client)

    def connect(self):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        return self._stack.enter_context(closing(connection))

    def begin(self, prompt, **fields):
        """Sends a request and reads nothing, with little room for the answer to gather in."""
        connection = self.connect()
        connection.connect()
        connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
        connection.request("POST", "/v1/completions", json.dumps({"prompt": prompt, **fields}))
        return connection

    def send(self, path, body=None, headers=None, method="POST"):
        """The response, with its `data` read. A dictionary goes as JSON."""
        with closing(self.connect()) as connection:
            body = json.dumps(body) if isinstance(body, dict) else body
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            response.data = response.read()
        if response.status >= 400:
            response.error = json.loads(response.data)["error"]
            assert list(response.error) == ["message", "type", "param", "code"]
        return response


@pytest.fixture
def start():
    with ExitStack() as stack:
        yield lambda **options: RunningServer(stack, **options)


@pytest.fixture(scope="module")
def start_for_module():
    with ExitStack() as stack:
        yield lambda **options: RunningServer(stack, **options)


@pytest.fixture(scope="module")
def shared_server():
    with ExitStack() as stack:
        yield RunningServer(stack, queue=2)


@pytest.fixture
def server(shared_server):
    """With no key, and room for two to wait."""
    yield shared_server
    for reply in shared_server.model.replies:
        reply.close()
    assert shared_server.holds(0)
    shared_server.model.__init__()


@pytest.fixture(scope="module")
def client(shared_server):
    return shared_server.client()
