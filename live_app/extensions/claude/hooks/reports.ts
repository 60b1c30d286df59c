// Tells kramweb what the session is doing, its usage limits and what fills its context.

import type { EngineInterface, On, SessionContextBreakdown, SessionState } from "claude-code"
import { ask, companion, tell } from "./companion.ts"
import type { Breakdown, Figures, Report } from "./protocol.ts"
import { say } from "./terminal.ts"

const STARTING_MS = 1_000
const CLOSING_MS = 500
const TAKING_BACK_MS = 300

let closedId = ""
let hasReplied = false
let measured: Figures | undefined
let reporting = Promise.resolve()

export function reportOnSession(on: On): void {
  on("session.state", ($, e, next) => {
    report($, async () => statusOf(e))
    return next(e)
  })
  on("session.measure", ($, e, next) => {
    const limits = e.rateLimits.map((limit) => ({
      kind: limit.kind,
      percent_used: limit.percentUsed,
      resets_at: limit.resetsAt,
    }))
    report($, async () => ({ limits, ...(e.changed.includes("context") && (await measure($))) }))
    return next(e)
  })
  // For `/clear`, `/resume`, `/branch` and `/rewind`, after which no session starts.
  on("session.load", async ($, e, next) => {
    const loaded = await next(e)
    closedId = ""
    if (e.id && e.messages && loaded.id) await markLeaf($)
    introduce($)
    return loaded
  })
  // Esc may take the prompt back out of the conversation, a moment later.
  on("turn.complete", { reason: "aborted" }, ($, e, next) => {
    if (!e.agentId) $.clock.after(TAKING_BACK_MS, () => markLeaf($))
    return next(e)
  })
  // For `/clear` and the like. When Claude Code quits, it has ended the companion before this.
  on("session.end", async ($, e, next) => {
    closedId = e.sessionId
    const isCurrent = companion.hasAnswered && e.sessionId === (await $.session.id())
    if (isCurrent) await ask($, "Close", {}, CLOSING_MS).catch(() => {})
    return next(e)
  })
}

export function noteReply(): void {
  hasReplied = true
}

/** The first report starts the companion, which would slow Claude Code's own start. */
export function holdReports($: EngineInterface): void {
  reporting = new Promise((resolve) => $.clock.after(STARTING_MS, resolve))
}

/** All that a companion needs to know of a session that is new to it. */
export function introduce($: EngineInterface): void {
  report($, async () => ({ ...(await measure($)), ...statusOf((await $.session.info()).state) }))
}

/** Says why something was not done, to the user and on the dashboard. */
export function complain($: EngineInterface, line: string): void {
  say($, line)
  report($, async () => ({ problem: line }))
}

/** In order, and with no wait. One that fails is not worth a line. */
export function report($: EngineInterface, gather: () => Promise<Report>): void {
  reporting = reporting
    .then(async () => {
      if (companion.isPaused || closedId === (await $.session.id())) return
      await tell($, "Report", await gather())
    })
    .catch(() => {})
}

export async function measure(
  $: EngineInterface,
): Promise<{ figures: Figures; breakdown?: Breakdown }> {
  const { tokens, window, breakdown } = (await $.session.usage({ breakdown: "summary" })).context
  const share = await $.env.get("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE")
  const source = breakdown?.autocompactSource
  const figures = {
    used: Math.max(tokens ?? 0, breakdown?.totalTokens ?? 0),
    window,
    threshold: breakdown?.autoCompactThreshold,
    compacts_itself: breakdown?.isAutoCompactEnabled ?? false,
    is_threshold_chosen: Boolean(share) || source === "env" || source === "settings",
    is_threshold_settled: hasReplied,
  }
  measured = figures
  return { figures, breakdown: breakdown && partsOf(breakdown) }
}

/** With the size from the last bill. Measuring anew would add 10 ms to each round. */
export async function lastFigures($: EngineInterface, used: number): Promise<Figures> {
  return measured ? { ...measured, used } : (await measure($)).figures
}

/** The log shows a rewind only with its next record, and a compaction may come before any. */
async function markLeaf($: EngineInterface): Promise<void> {
  if (companion.standing?.is_left_alone !== false) return
  await $.session.append({ message: { type: "system", name: "kramweb.leaf", content: [] } })
}

function statusOf(state: SessionState | undefined): Report {
  return { status: state?.status ?? "idle", waiting_for: state?.waitingFor }
}

function partsOf({ categories, mcpTools, memoryFiles, skills }: SessionContextBreakdown): Breakdown {
  const used = categories.filter(({ kind }) => kind === "used")
  const loaded = mcpTools.filter(({ isLoaded }) => isLoaded)
  const listed = skills?.skillFrontmatter ?? []
  return {
    categories: used.map(({ name, tokens }) => ({ name, tokens })),
    mcp_tools: loaded.map(({ name, tokens, serverName }) => ({ name, tokens, source: serverName })),
    memory_files: memoryFiles.map(({ path, tokens, type }) => ({ name: path, tokens, source: type })),
    skills: listed.map(({ name, tokens, source }) => ({ name, tokens, source })),
  }
}
