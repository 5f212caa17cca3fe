"""Text in and out: tokenizers, chat templates, and replies as they arrive."""
