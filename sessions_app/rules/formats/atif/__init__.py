from sessions_app.rules.formats.atif import reader
from sessions_app.rules.formats.base import Format

FORMAT = Format(
    agent="atif",
    label="ATIF",
    reader=reader.AtifReader,
    recognizes=reader.recognizes,
    is_saved_afterwards=True,
)
