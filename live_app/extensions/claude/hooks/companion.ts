// The child process that holds all of kramweb's rules, and the lines to and from it.

import type { Child, EngineInterface } from "claude-code"
import { command } from "./launch.ts"
import type { AgentSession, Events, Line, Order, Standing } from "./protocol.ts"

const PATIENCE_MS = 20_000
const SLOW_MS = 5_000
const FIRST_PAUSE_MS = 2_000
const LONGEST_PAUSE_MS = 600_000
const QUIET_MS = 300_000
const GREETING = 0 // stands for the first `Standing` among the ids of requests

type Waiter = { resolve: (answer: unknown) => void; reject: (error: Error) => void }

const waiting = new Map<number, Waiter>()
let child: Promise<Child> | undefined
let lastId = GREETING
let greeting: Promise<unknown> | undefined
let unfinished = "" // the start of its next line
let errors = "" // the end of what it wrote to standard error
let pauseMs = FIRST_PAUSE_MS
let quietUntil = 0

export const companion = {
  standing: undefined as Standing | undefined, // while it runs
  hasAnswered: false, // so it has loaded all that it needs
  isPaused: false, // it ended, and is not yet due to start again
  onOrder: (_order: Order, _sessionId: string) => {},
  onPauseOver: () => {},
}

/** Rejects with a sentence for the user. Starts a companion if none runs, even during a pause. */
export async function ask<Name extends keyof Events>(
  $: EngineInterface,
  type: Name,
  fields: Events[Name][0],
  patienceMs = PATIENCE_MS,
): Promise<Events[Name][1]> {
  const id = ++lastId
  const reply = replyTo($, id, patienceMs)
  tell($, type, fields, id).catch((error) => waiting.get(id)?.reject(error))
  // A hook is given up after ten seconds, but for the time that a call of its own is under way.
  const timer = $.clock.after(SLOW_MS, () => child?.then((token) => readUntil($, token, id)))
  await reply.finally(() => timer.cancel())
  return (await reply) as Events[Name][1]
}

/** The same, with no wait for the answer. */
export async function tell<Name extends keyof Events>(
  $: EngineInterface,
  type: Name,
  fields: Events[Name][0],
  id = ++lastId,
): Promise<void> {
  child ??= start($)
  const [token, session] = await Promise.all([child, sessionOf($)])
  const request = { id, session, event: { type, ...fields } }
  // Half of a surrogate pair, as a cut leaves it, is no JSON to Python.
  const text = JSON.stringify(request, (_, value) =>
    typeof value === "string" ? value.replace(/\p{Surrogate}/gu, "\ufffd") : value,
  )
  await $.process.send({ token, text: `${text}\n` })
}

/** A new companion says this first, before it loads the rest of itself. */
export async function standing($: EngineInterface): Promise<Standing | undefined> {
  if (!companion.isPaused) (child ??= start($)).catch(() => {})
  await greeting
  return companion.standing
}

/** After a failure, ask only what the user or the model wants, or every round would wait for it. */
export function keepQuiet(): void {
  quietUntil = Date.now() + QUIET_MS
}

export function isQuiet(): boolean {
  return Date.now() < quietUntil
}

export function reasonOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error)
}

async function sessionOf($: EngineInterface): Promise<AgentSession> {
  const [id, info, cwd, { version }] = await Promise.all([
    $.session.id(),
    $.session.info(),
    $.session.root(),
    $.session.version(),
  ])
  const path = info.isWorkspaceRemote ? "" : info.transcriptPath
  return { agent: "claude", id, path, cwd, version, data_rules: info.dataRules ?? null }
}

function replyTo($: EngineInterface, id: number, patienceMs: number): Promise<unknown> {
  const late = new Error(`It gave no answer in ${patienceMs / 1000} seconds.`)
  const timer = $.clock.after(patienceMs, () => waiting.get(id)?.reject(late))
  return new Promise((resolve, reject) => waiting.set(id, { resolve, reject })).finally(() => {
    timer.cancel()
    waiting.delete(id)
  })
}

async function start($: EngineInterface): Promise<Child> {
  greeting = replyTo($, GREETING, SLOW_MS).catch(() => {})
  try {
    const argv = [...command, "--outlive", `--folder=${await $.session.root()}`]
    const { token } = await $.process.open({ argv })
    void listen($, token).then((why) => ended($, why))
    return token
  } catch (error) {
    const why = `It could not be started (${reasonOf(error)}).`
    ended($, why)
    throw new Error(why)
  }
}

/** Takes its lines until it ends, and gives the cause of that. */
async function listen($: EngineInterface, token: Child): Promise<string> {
  unfinished = errors = ""
  try {
    while (await read($, token));
  } catch {
    await $.process.close({ token }).catch(() => {})
  }
  return errors.trim().split("\n").at(-1) || "It has stopped."
}

async function readUntil($: EngineInterface, token: Child, id: number): Promise<void> {
  while (waiting.has(id) && (await read($, token).catch(() => false)));
}

/** One piece of its output. False once it has ended. */
async function read($: EngineInterface, token: Child): Promise<boolean> {
  const piece = await $.process.read({ token })
  if (!("text" in piece)) return !("exit" in piece)
  if (piece.stream === "stderr") {
    errors = (errors + piece.text).slice(-500)
    return true
  }
  const lines = (unfinished + piece.text).split("\n")
  unfinished = lines.pop() ?? ""
  try {
    for (const line of lines) take(JSON.parse(line))
  } catch (error) {
    errors = "Its answer made no sense."
    throw error
  }
  return true
}

function take(line: Line): void {
  if (!("notice" in line)) {
    companion.hasAnswered = true
    pauseMs = FIRST_PAUSE_MS
    if (line.error) waiting.get(line.id)?.reject(new Error(line.error))
    else waiting.get(line.id)?.resolve(line.answer)
  } else if (line.notice.type === "Standing") {
    companion.standing = line.notice
    waiting.get(GREETING)?.resolve(undefined)
  } else {
    companion.onOrder(line.notice, line.session_id)
  }
}

function ended($: EngineInterface, why: string): void {
  child = undefined
  for (const waiter of waiting.values()) waiter.reject(new Error(why))
  companion.standing = undefined
  companion.hasAnswered = false
  if (companion.isPaused) return
  companion.isPaused = true
  $.clock.after(pauseMs, () => {
    companion.isPaused = false
    companion.onPauseOver()
  })
  pauseMs = Math.min(4 * pauseMs, LONGEST_PAUSE_MS)
}
