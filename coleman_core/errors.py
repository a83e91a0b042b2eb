"""The exception whose message is written for users."""

from pydantic import ValidationError

_MAX_REPORTED_ERRORS = 3


class ColemanError(Exception):
    """An expected failure. Its message is short, and names the cause and the next step."""


def format_validation_error(error: ValidationError) -> str:
    """Format the first few of pydantic's errors on one line."""
    messages = []
    for details in error.errors(include_url=False)[:_MAX_REPORTED_ERRORS]:
        location, message = ".".join(map(str, details["loc"])), details["msg"].removeprefix("Value error, ")
        messages.append(f"{location}: {message}" if location else message)
    return "; ".join(messages)
