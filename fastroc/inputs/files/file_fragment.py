"""The base of the fragments that read one file."""

from dataclasses import dataclass

from fastroc.inputs.files.file import File
from fastroc.inputs.fragments import BaseFragment


@dataclass
class FileFragment(BaseFragment):
    """A fragment that names its file and holds none of its rows, so that another process can read it too."""

    file: File

    @property
    def portable(self) -> bool:
        return not self.file.is_pipe
