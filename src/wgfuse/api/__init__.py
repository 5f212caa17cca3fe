"""An HTTP server that speaks the API of OpenAI."""
