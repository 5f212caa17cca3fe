"""Language models on a handful of fused kernels."""

from wgfuse.core.extras import require

for _module in "gguf", "huggingface_hub", "jinja2", "safetensors", "tokenizers":
    require(_module, "llm", "Running a language model")

from wgfuse.core.errors import ContextError, ModelError  # noqa: E402
from wgfuse.llm.benchmark import Benchmark  # noqa: E402
from wgfuse.llm.config import Config  # noqa: E402
from wgfuse.llm.model import Model  # noqa: E402
from wgfuse.llm.reply import Reply  # noqa: E402

__all__ = ["Benchmark", "Config", "ContextError", "Model", "ModelError", "Reply"]
