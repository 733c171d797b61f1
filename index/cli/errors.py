"""The failure that belongs to the command line itself. Wrong usage is `click.BadParameter`."""


class CommandError(Exception):
    """A command could not do its work. The message is all that the user sees."""
