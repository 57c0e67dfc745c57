"""Crashes, failing storage, overload and bad input, for servers that the tests start."""
