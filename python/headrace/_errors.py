"""The exceptions, which follow the binary's exit statuses."""


class Error(Exception):
    """Anything that Headrace refuses or fails to do."""

    __module__ = "headrace"


class InputError(Error, ValueError):
    """An argument, a config or a file is wrong: the binary's status 2."""

    __module__ = "headrace"


class RunError(Error, RuntimeError):
    """Any other failure, such as a full disk or a task that is too hard."""

    __module__ = "headrace"
