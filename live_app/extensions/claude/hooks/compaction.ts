// Answers Claude Code's compactions with kramweb's. On any failure, it does as it would alone.

import type { EngineInterface, On, SessionCompactInput, SessionMessage } from "claude-code"
import { ask, companion, keepQuiet, reasonOf } from "./companion.ts"
import { isThresholdLowered, takeOrder } from "./orders.ts"
import type { Cause, Declined, Offer, OfferedMessage, Order } from "./protocol.ts"
import { complain, measure } from "./reports.ts"
import { isRunningCommand, sayAfterCommand } from "./terminal.ts"
import { hasTool } from "./tools.ts"

let hasFailed = false
let attached: { uuid: string; after: string | undefined } | undefined

export function answerCompactions(on: On): void {
  on("session.compact", async ($, e, next) => {
    if (e.agentId) {
      return isThresholdLowered() ? { skip: "It is not due yet." } : next(e)
    }
    if (e.trigger === "precompute") {
      const willAnswer = companion.standing?.is_left_alone === false && !hasFailed
      return willAnswer || isThresholdLowered() ? { skip: "kramweb will compact." } : next(e)
    }
    const answer = await answerTo($, e, await takeOrder($, e.trigger))
    if ("messages" in answer) {
      hasFailed = false
      const { line, ...result } = answer
      if (e.trigger === "manual") sayAfterCommand(line)
      return result
    }
    if (!answer.lets_agent) return { skip: answer.line }
    if (answer.line) {
      hasFailed = true
      complain($, answer.line)
    }
    return next({ ...e, instructions: answer.focus || undefined })
  })

  // A prompt that was typed during a turn is no message to Claude Code, but must not be lost.
  on("session.append", { message: { name: "queued_command" } }, async ($, e, next) => {
    const stored = await next(e)
    const newest = e.agentId ? undefined : await $.session.messages({ last: 1 })
    if (Array.isArray(newest)) attached = { uuid: e.uuid, after: newest[0]?.uuid }
    return stored
  })
}

async function answerTo($: EngineInterface, e: SessionCompactInput, order: Order | undefined) {
  const focus = e.instructions ?? ""
  const may_be_overflow = e.trigger === "auto"
  let isEarly = order !== undefined && !may_be_overflow
  try {
    const { figures } = await measure($)
    isEarly &&= (figures.used ?? 0) < (figures.threshold ?? Infinity)
    const cause: Cause = order ?? (e.trigger === "auto" ? "threshold" : "manual")
    const asked = { cause, focus, figures, last_key: await lastKey($), may_be_overflow }
    const answer = await ask($, "Compact", { ...asked, has_tool: await hasTool($) })
    return answer.type === "Declined" ? answer : await accepted($, answer)
  } catch (error) {
    if (order) keepQuiet()
    const what = isEarly ? "did not compact" : "left this compaction to the agent"
    const line = `kramweb ${what}. ${reasonOf(error)}`
    return { type: "Declined", line, lets_agent: !isEarly, focus } satisfies Declined
  }
}

/** The id of a record that the log will hold once it holds the whole conversation. */
export async function lastKey($: EngineInterface): Promise<string> {
  const newest = await $.session.messages({ last: 2 })
  if ("deny" in newest) throw new Error(newest.deny)
  const key = newest.at(isRunningCommand(newest.at(-1)) ? -2 : -1)?.uuid ?? ""
  return attached?.after === key ? attached.uuid : key
}

async function accepted($: EngineInterface, offer: Offer) {
  if (!isSound(offer)) throw new Error("Its answer made no sense.")
  // With no handles: those would keep thinking that no longer fits, and undo it all on a resume.
  const messages = offer.messages.map(rebuilt)
  const { deny } = await $.session.append({
    message: { type: "system", name: "kramweb.compaction", content: [], data: offer.mark },
  })
  if (deny !== undefined) throw new Error(deny)
  const { line, tokens_before: tokensBefore, tokens_after: tokensAfter } = offer
  return { messages, tokensBefore, tokensAfter, line }
}

/** Whether a provider would take it. If not, it would refuse every request from here on. */
export function isSound({ messages, mark }: Offer): boolean {
  if (!mark || !Array.isArray(messages) || messages[0]?.role !== "user") return false
  let unanswered: string[] = []
  for (const { role, text, calls, call_id } of messages) {
    if (typeof text !== "string" || !Array.isArray(calls)) return false
    if (role === "tool") {
      if (unanswered.shift() !== call_id) return false
    } else {
      if (unanswered.length || !(text.trim() || calls.length)) return false
      unanswered = calls.map(({ id }) => id)
    }
  }
  return !unanswered.length
}

function rebuilt({ role, text, calls, call_id, is_error }: OfferedMessage): SessionMessage {
  if (role === "tool") {
    const toolResults = [{ tool_use_id: call_id, text, isError: is_error }]
    return { role: "user", text: "", toolUses: [], toolResults }
  }
  const toolUses = calls.map((call) => ({
    tool_use_id: call.id,
    tool: call.name,
    input: call.arguments,
  }))
  return { role, text, toolUses }
}
