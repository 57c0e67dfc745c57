"""The HTTP port: the console in headless Chromium, and the calls for programs."""
