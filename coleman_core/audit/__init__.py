"""Mutation testing of validators. `cases` and `models` audit any function, and `self_audit` audits the store's."""
