"""An HTTP server that speaks the API of OpenAI."""

from wgfuse.core.extras import require

require("fastapi", "hub", "Serving a model")

from wgfuse.api.app import create_app  # noqa: E402

__all__ = ["create_app"]
