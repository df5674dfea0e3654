"""The two ways in which a command can end badly, each with its exit code."""


class CommandError(Exception):
    """The request made sense, but could not be carried out."""

    exit_code = 1


class UsageError(CommandError):
    """What was typed cannot be used."""

    exit_code = 2
