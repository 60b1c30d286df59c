// Starts the compactions that kramweb orders ahead of Claude Code's own time.
//
// An idle session runs `/compact`. Within a turn, only Claude Code's threshold can start one. So
// that is lowered just before it is checked and put back as the compaction starts, with no tool
// running meanwhile that could inherit it. The compaction that follows looks just like one for an
// overflow and must not be skipped, so a trial first shows that kramweb can answer it.

import type { EngineInterface, On } from "claude-code"
import { isSound, lastKey } from "./compaction.ts"
import { ask, isQuiet, keepQuiet, reasonOf, standing } from "./companion.ts"
import { isUnguarded } from "./guard.ts"
import type { Order, ToolCall } from "./protocol.ts"
import { complain, lastFigures, measure, noteReply } from "./reports.ts"
import { commandEnded, say } from "./terminal.ts"

const LOWERED = "1.000" // percent, spelled as no user would
const LONGEST_LOWERED_MS = 5_000

let commanded: Order | undefined
let lowered: { order: Order; usual: string | undefined } | undefined
let isTurnRunning = false
let rounds: ToolCall[][] = [] // the last two

export function obeyOrders(on: On): void {
  // Both come after the user's own hooks, and right before the check.
  on("classic.UserPromptSubmit", async ($, e, next) => {
    const result = await next(e)
    if (!isTurnRunning && !e.agent_id) await beforeRequest($, [])
    return result
  })
  on("classic.PostToolBatch", async ($, e, next) => {
    const result = await next(e)
    if (e.tool_calls.length && !e.agent_id) {
      const calls = e.tool_calls.map(({ tool_use_id: id, tool_name: name, tool_input }) => ({
        id,
        name,
        arguments: tool_input,
      }))
      rounds = [...rounds.slice(-1), calls]
      await beforeRequest($, e.tool_calls)
    }
    return result
  })
  on("turn.start", ($, e, next) => {
    if (!e.agentId) isTurnRunning = true
    return next(e)
  })
  // One handler for both, since each one that fires adds to every round.
  on("session.append", { door: "response" }, async ($, e, next) => {
    noteReply()
    await restoreThreshold($) // should the check not have come to a compaction
    return next(e)
  })
  on("turn.complete", async ($, e, next) => {
    if (!e.agentId) isTurnRunning = false
    await restoreThreshold($)
    return next(e)
  })
}

/** For the start, in case this extension crashed or reloaded with the threshold lowered. */
export async function forgetLoweredThreshold($: EngineInterface): Promise<void> {
  if ((await $.env.get("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE")) !== LOWERED) return
  await $.env.set("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE", undefined)
}

export function isThresholdLowered(): boolean {
  return lowered !== undefined
}

/** The order that the compaction which starts now is for, if any. */
export async function takeOrder($: EngineInterface, trigger: string): Promise<Order | undefined> {
  const order = trigger === "auto" ? lowered?.order : commanded
  if (order === commanded) commanded = undefined
  await restoreThreshold($)
  return order
}

/** A half-typed prompt stays as it is. */
export async function compactWhenIdle($: EngineInterface, order: Order, sessionId: string) {
  if (sessionId !== (await $.session.id()) || !(await isUnguarded($))) return
  // The policy is asked again before the next request. What the user asked for waits its turn.
  const isBusy = (await $.session.info()).state?.status !== "idle"
  if (commanded || (isBusy && isTurnRunning && !order.compaction)) return
  commanded = order
  try {
    await $.command.run({ command: "compact" })
    await commandEnded($)
  } catch (error) {
    complain($, `kramweb did not compact. ${reasonOf(error)}`)
  } finally {
    commanded = undefined
  }
}

/** `ended` has the calls that have just ended, with their results: none at a new prompt. */
async function beforeRequest($: EngineInterface, ended: readonly { tool_use_id: string }[]): Promise<void> {
  const used = (await $.session.usage()).context.tokens
  if (!used || lowered || isQuiet()) return
  const from = (await standing($))?.ask_from
  if (typeof from !== "number" || used < from) return
  // A subagent would go by the lowered threshold too, and pass it on to its commands.
  const working = ["pending", "running", "waiting"]
  if ((await $.agent.list()).some(({ status }) => working.includes(status))) return
  try {
    const figures = ended.length ? await lastFigures($, used) : (await measure($)).figures
    const answer = await ask($, "Due", {
      figures,
      is_new_turn: !ended.length,
      last_key: ended.at(-1)?.tool_use_id ?? "",
      rounds,
      added_characters: JSON.stringify(ended).length,
    })
    if (answer.type !== "Order") return
    const asked = { cause: answer, focus: "", figures, last_key: await lastKey($), is_trial: true }
    const trial = await ask($, "Compact", asked)
    if (trial.type === "Declined") say($, trial.line)
    else if (isSound(trial)) await lowerThreshold($, answer)
    else throw new Error("Its answer made no sense.")
  } catch (error) {
    keepQuiet()
    complain($, `kramweb did not compact. ${reasonOf(error)}`)
  }
}

async function lowerThreshold($: EngineInterface, order: Order): Promise<void> {
  const mine = { order, usual: await $.env.get("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE") }
  lowered = mine
  $.clock.after(LONGEST_LOWERED_MS, () => lowered === mine && restoreThreshold($))
  const { deny } = await $.env.set("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE", LOWERED)
  if (deny) {
    lowered = undefined
    throw new Error(deny)
  }
}

async function restoreThreshold($: EngineInterface): Promise<void> {
  if (!lowered) return
  const { usual } = lowered
  lowered = undefined
  await $.env.set("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE", usual)
}
