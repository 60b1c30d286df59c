// Under managed settings or an organization's plan, Claude Code's built-in guard keeps compactions
// from a user's extensions. One that kramweb started there would pay for the agent's own summary.

import type { EngineInterface, On } from "claude-code"
import { complain } from "./reports.ts"

const GUARDED =
  "kramweb cannot compact under your organization's settings or plan. Run `kramweb hooks install` again."

// The guard keeps back every `classic` event too, so one that comes shows that there is none.
// Claude Code holds the value, since no session starts after a reload of this code.
const UNGUARDED = { plugin: "kramweb", key: "isUnguarded" } as const

export async function isUnguarded($: EngineInterface): Promise<boolean> {
  return (await $.state.get(UNGUARDED)).value === true
}

export function watchForGuard(on: On): void {
  on("classic.SessionStart", async ($, e, next) => {
    await $.state.set(UNGUARDED, true)
    return next(e)
  })
  on("command.run", { command: "compact" }, async ($, e, next) => {
    const result = await next(e)
    if (!(await isUnguarded($))) complain($, GUARDED)
    return result
  })
}
