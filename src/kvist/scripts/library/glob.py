"""`glob`, within one folder."""

import fnmatch
import posixpath

from kvist.scripts.library import _files


def glob(pathname: str) -> list[str]:
    folder, pattern = posixpath.split(pathname)
    if set(folder) & set("*?[") or "**" in pattern:
        raise NotImplementedError("a pattern can only match the files of one folder")
    try:
        names = fnmatch.filter(_files.names_in(folder, pattern), pattern)
    except FileNotFoundError:
        return []
    return [posixpath.join(folder, name) for name in names if name[0] != "." or pattern[0] == "."]
