"""Running a `Program` in a browser, with nothing installed."""
