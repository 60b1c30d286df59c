"""Claude Code hooks. They run at every tool call, so nothing here imports Django."""
