// kramweb's extension for Claude Code. It passes events on and applies answers.

import type { Register } from "claude-code"
import { answerCompactions } from "./compaction.ts"
import { companion } from "./companion.ts"
import { watchForGuard } from "./guard.ts"
import { compactWhenIdle, forgetLoweredThreshold, obeyOrders } from "./orders.ts"
import { holdReports, introduce, reportOnSession } from "./reports.ts"
import { drawCompactions, terminal } from "./terminal.ts"
import { registerTools, serveTools } from "./tools.ts"

export const register: Register = (on) => {
  // Claude Code waits for this hook, so it does not wait for the companion.
  on("session.start", async ($, e, next) => {
    companion.onOrder = (order, sessionId) => void compactWhenIdle($, order, sessionId)
    companion.onPauseOver = () => introduce($)
    terminal.isInUse = e.isInteractive
    holdReports($)
    await forgetLoweredThreshold($)
    introduce($)
    await registerTools($)
    return next(e)
  })
  answerCompactions(on)
  drawCompactions(on)
  obeyOrders(on)
  reportOnSession(on)
  serveTools(on)
  watchForGuard(on)
}
