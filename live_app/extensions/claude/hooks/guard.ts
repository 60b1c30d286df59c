// Under managed settings or an organization's plan, Claude Code's built-in guard keeps compactions
// from a user's extensions. One that kramweb started there would pay for the agent's own summary.

import type { On } from "claude-code"
import { complain } from "./reports.ts"

const GUARDED =
  "kramweb cannot compact under your organization's settings or plan. Run `kramweb hooks install` again."

// The guard keeps back every `classic` event too, so one that comes shows that there is none.
export const guard = { isAbsent: false }

export function watchForGuard(on: On): void {
  on("classic.SessionStart", (_, e, next) => {
    guard.isAbsent = true
    return next(e)
  })
  on("command.run", { command: "compact" }, async ($, e, next) => {
    const result = await next(e)
    if (!guard.isAbsent) complain($, GUARDED)
    return result
  })
}
