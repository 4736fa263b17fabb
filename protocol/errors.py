"""The one error that users see."""


class InputError(Exception):
    """Something that the user can mend. The message is one line naming the cause and the fix."""
