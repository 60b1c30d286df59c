// The tool for reading back, and the tool calls that may need a swap or a hint.

import type { ApiContentBlock, EngineInterface, On, ToolCallInput } from "claude-code"
import { ask, isQuiet, keepQuiet, reasonOf, standing } from "./companion.ts"
import { tools, triage } from "./launch.ts"
import type { Events, ToolEdit } from "./protocol.ts"
import { complain } from "./reports.ts"

const OWN_TOOLS = /^mcp__kramweb__kramweb_/
const READING_MS = 60_000

const swaps = new Map<string, string>() // by the call's id, until its result is stored
let hasComplained = false
let undecided: { dispose: () => Promise<void> }[] = [] // the tools, until the first prompt

/** Before the first request, and whether or not kramweb runs: a late tool would break the cache. */
export async function registerTools($: EngineInterface): Promise<void> {
  for (const { name, description, parameters: inputSchema } of tools) {
    const traits = { isDeferred: false, isReadOnly: true, isConcurrencySafe: true } as const
    const registering = $.tool.register({ name, description, inputSchema, ...traits })
    await registering.then((tool) => undecided.push(tool)).catch(() => {}) // see `hasTool`
  }
}

/** A rule that denies the tool, or a list of allowed servers, keeps it from the model. */
export async function hasTool($: EngineInterface): Promise<boolean> {
  return (await $.tool.list()).some(({ name }) => OWN_TOOLS.test(name))
}

/** Only before the first request, for the same reason. */
async function withdrawIfLeftAlone($: EngineInterface): Promise<void> {
  const registered = undecided
  undecided = []
  if (registered.length && (await standing($))?.is_left_alone) {
    await Promise.all(registered.map((tool) => tool.dispose()))
  }
}

export function serveTools(on: On): void {
  on("prompt.submit", async ($, e, next) => {
    await withdrawIfLeftAlone($)
    const startsTurn = !e.turnId && !e.command
    const edit = triage.hints && startsTurn ? await editFor($, "Prompted", {}) : undefined
    return next(edit?.addition ? { ...e, context: [...(e.context ?? []), edit.addition] } : e)
  })
  // This event comes ahead of the permission check, so no mode asks the user.
  on("tool.call", { tool: OWN_TOOLS }, async ($, e) => {
    const call = { name: e.tool, arguments: argumentsOf(e), subagent_id: e.agentId ?? "" }
    try {
      const { text, is_error, image, media_type } = await ask($, "CallTool", call, READING_MS)
      if (is_error) return { deny: text }
      const picture = { type: "image", source: { type: "base64", media_type, data: image } }
      return { result: image ? [{ type: "text", text }, picture] : text }
    } catch (error) {
      return { deny: `kramweb could not answer. ${reasonOf(error)}` }
    }
  })
  if (triage.hints || triage.swap_over !== null) followCalls(on)
  if (triage.swap_over !== null) storeSwaps(on)
}

function followCalls(on: On): void {
  const names = [triage.shell, ...(triage.hints ? triage.followed : [])]
  on("tool.run", { tool: new RegExp(`^(${names.join("|")})$`, "i") }, async ($, e, next) => {
    const done = await next(e)
    if (done.deny !== undefined || next.signal.aborted) return done
    const { text: output = "", isError: is_error = false } = done
    const isLong = output.length > (triage.swap_over ?? Infinity)
    const isShell = e.tool.toLowerCase() === triage.shell
    if (isShell && !isLong && !(triage.hints && is_error)) return done
    const call = { id: e.tool_use_id, name: e.tool, arguments: argumentsOf(e) }
    const finished = { call, output, is_error, subagent_id: e.agentId ?? "" }
    const has_tool = !isLong || (await hasTool($))
    const edit = await editFor($, "ToolFinished", { ...finished, has_tool })
    if (edit?.output) swaps.set(e.tool_use_id, edit.output)
    return edit?.addition ? { ...done, context: [...(done.context ?? []), edit.addition] } : done
  })
}

/** A failed call's result cannot be changed where it is made, but can be here. */
function storeSwaps(on: On): void {
  on("session.append", { door: "tool-result" }, (_, e, next) => {
    if (!swaps.size) return next(e)
    return next({ ...e, message: { ...e.message, content: e.message.content.map(swapped) } })
  })
}

function swapped(block: ApiContentBlock): ApiContentBlock {
  const id = String(block.tool_use_id)
  const content = swaps.get(id)
  return swaps.delete(id) ? { ...block, content } : block
}

/** On any failure the agent gets what it would have had without us, and the user is told once. */
async function editFor<Name extends "ToolFinished" | "Prompted">(
  $: EngineInterface,
  type: Name,
  fields: Events[Name][0],
): Promise<ToolEdit | undefined> {
  if (isQuiet()) return undefined
  try {
    const answer = await ask($, type, fields)
    return answer.type === "ToolEdit" ? answer : undefined
  } catch (error) {
    keepQuiet()
    if (!hasComplained) complain($, `kramweb gave no swap or hint. ${reasonOf(error)}`)
    hasComplained = true
    return undefined
  }
}

function argumentsOf(call: ToolCallInput): Record<string, unknown> {
  const { tool, tool_use_id, agentId, requestMeta, ...given } = call
  return given
}
