"""The workspace, and the primitives that keep its files immutable and verifiable."""
