"""The failures that reach users as a message instead of a traceback."""

import errno

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class BitnasError(Exception):
    """The job could not be done. The message says why, and what to do next."""

    exit_code = 1


class UserError(BitnasError):
    """Bad input. The message names the file or option, and the fix."""

    exit_code = 2


class DamagedFile(UserError):
    """A file that bitnas stored is not as it was written."""

    def __init__(self, path: object, fix: str) -> None:
        super().__init__(path, fix)

    def __str__(self) -> str:
        return "{} is missing or damaged. {}".format(*self.args)
