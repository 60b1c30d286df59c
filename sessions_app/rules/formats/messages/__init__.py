from sessions_app.rules.formats.base import Format
from sessions_app.rules.formats.messages import reader

FORMAT = Format(
    agent="messages",
    label="Message list",
    reader=reader.MessagesReader,
    version=2,
    recognizes=reader.recognizes,
    is_saved_afterwards=True,
)
