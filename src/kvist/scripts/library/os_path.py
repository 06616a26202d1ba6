"""`os.path`, as on POSIX."""

import posixpath

from kvist.scripts.library import _files

basename, dirname, join = posixpath.basename, posixpath.dirname, posixpath.join
split, splitext, normpath = posixpath.split, posixpath.splitext, posixpath.normpath
isabs, commonprefix, sep = posixpath.isabs, posixpath.commonprefix, "/"
exists, isfile, isdir = _files.exists, _files.is_file, _files.is_folder
