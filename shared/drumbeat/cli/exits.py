"""What a command's exit code means."""

from enum import IntEnum

from drumbeat.errors import DrumbeatError, InvalidArgument, NotFound, Unavailable


class Exit(IntEnum):
    FAILED = 1
    BAD_INPUT = 2
    NOT_FOUND = 3
    UNAVAILABLE = 4
    TIMED_OUT = 5
    INTERRUPTED = 130


def exit_for(error: DrumbeatError) -> Exit:
    codes = {InvalidArgument: Exit.BAD_INPUT, NotFound: Exit.NOT_FOUND, Unavailable: Exit.UNAVAILABLE}
    return next((code for kind, code in codes.items() if isinstance(error, kind)), Exit.FAILED)
