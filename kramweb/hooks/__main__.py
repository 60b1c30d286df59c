"""What Claude Code runs: `python -m kramweb.hooks HOME [--hints] [--swap-output]`.

It always exits with 0, since any other code shows an error or even blocks the agent.
"""

import os
import sys


def main() -> None:
    try:
        from kramweb.hooks.running import run

        run(sys.argv[1:], sys.stdin.buffer.read(), sys.stdout.buffer)
    except Exception:
        if os.environ.get("KRAMWEB_HOOK_DEBUG"):
            import traceback

            traceback.print_exc()


if __name__ == "__main__":
    main()
