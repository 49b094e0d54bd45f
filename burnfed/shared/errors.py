"""Failures that are shown as one message, never as a traceback."""


class BurnfedError(Exception):
    """The job could not be done. The command exits with status 1."""


class InputError(BurnfedError, ValueError):
    """The user's input is wrong: the message names the file, the cause and the fix. Exit status 2."""
