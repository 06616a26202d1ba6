"""`io`: text in memory."""

from kvist.scripts.library import _errors, _files

StringIO = _files.StringIO
UnsupportedOperation = _errors.named("UnsupportedOperation", "OSError")
SEEK_SET, SEEK_CUR, SEEK_END = 0, 1, 2
