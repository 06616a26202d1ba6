"""From a folder's files to a `Folder`, with every fault in them."""

from kvist.folders.reading.faults import Fault
from kvist.folders.reading.folder import read_folder

__all__ = ["Fault", "read_folder"]
