"""Locks that die with their process."""

import errno
from typing import Any

import filelock

_UNSUPPORTED = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)


class FileLock(filelock.FileLock):
    def acquire(self, *args: Any, **options: Any) -> filelock.AcquireReturnProxy:
        try:
            return super().acquire(*args, **options)
        except (NotImplementedError, OSError) as error:
            if getattr(error, "errno", errno.ENOSYS) not in _UNSUPPORTED:
                raise
            raise OSError(
                f"the disk of {self.lock_file!r} supports no file locks (flock), which keep two "
                "runs apart. Use a local folder, or mount the disk with locks"
            ) from error
