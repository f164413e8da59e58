"""The tester's `read` tool, which keeps each image that it shows for the report."""

import base64
import re
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from cosaw.context.files import Files
from cosaw.context.images import images_of
from cosaw.context.query import Tool
from cosaw.context.reading import PAGE, Read, read_file
from cosaw.files import write_atomically

SCREENSHOTS = "screenshots"  # the folder in a run's store


def file_reader(files: Callable[[], Files], folder: Path, limit: int) -> Tool[Read]:
    """The images go to `folder`, numbered in the order in which they were seen."""

    def read(ask: Read) -> str:
        text = read_file(files(), ask, min(limit, PAGE))
        for source in (image["source"] for image in images_of(text)):
            folder.mkdir(exist_ok=True)
            number = len(list(folder.iterdir())) + 1
            stem = re.sub(r"[^A-Za-z0-9]+", "-", PurePosixPath(ask.path).stem)[:60]
            name = f"{number:03}-{stem}.{source['media_type'].removeprefix('image/')}"
            write_atomically(folder / name, base64.b64decode(source["data"]))
        return text

    about = "Look at a screenshot or another image, or read a file, inside the repository's folder."
    return Tool("read", about, Read, read)
