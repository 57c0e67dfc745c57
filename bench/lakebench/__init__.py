"""The benchmark. Its `server` and `postgres` modules also serve the tests in `sql-tests/peers`."""
