"""An HTTP server that lets clients of OpenAI's API use a language model on your own GPU.

It needs the `hub` extra: `pip install "wgfuse[hub]"`.
"""

from wgfuse.core.extras import require

require("fastapi", "hub", "Serving a model")

from wgfuse.api.app import create_app  # noqa: E402

__all__ = ["create_app"]
