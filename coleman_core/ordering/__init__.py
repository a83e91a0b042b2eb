"""Orders the tests of a real test run: `coleman order`."""
