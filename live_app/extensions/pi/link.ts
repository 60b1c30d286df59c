// One session's link to kramweb: what every event says of the session, and the line for the user.

import {
  type ExtensionAPI,
  type ExtensionContext,
  SettingsManager,
  VERSION,
} from "@earendil-works/pi-coding-agent"
import { Companion } from "./companion.ts"
import type { AgentSession, Events, Figures, Report } from "./protocol.ts"

export class Link {
  readonly companion = new Companion()
  private readonly told = new Set<string>()
  private isClosed = false

  constructor(private readonly pi: ExtensionAPI) {}

  ask<Name extends keyof Events>(
    ctx: ExtensionContext,
    type: Name,
    fields: Events[Name][0],
    signal = ctx.signal,
  ): Promise<Events[Name][1]> {
    return this.companion.ask(sessionOf(ctx), type, fields, signal)
  }

  /** Waits for nothing, and a failure is not worth a line. */
  tell<Name extends keyof Events>(ctx: ExtensionContext, type: Name, fields: Events[Name][0]): void {
    try {
      if (!this.isClosed) this.companion.send(sessionOf(ctx), type, fields)
    } catch {}
  }

  report(ctx: ExtensionContext, report: Report): void {
    this.tell(ctx, "Report", report)
  }

  figures(ctx: ExtensionContext): Figures {
    const usage = ctx.getContextUsage()
    const own = SettingsManager.inMemory(this.pi.getSettings()).getCompactionSettings(ctx.model)
    return {
      used: usage?.tokens ?? null,
      window: usage?.contextWindow ?? null,
      threshold: usage ? Math.max(usage.contextWindow - own.reserveTokens, 0) : null,
      compacts_itself: own.enabled,
    }
  }

  say(ctx: ExtensionContext, line: string, level: "info" | "warning" = "info"): void {
    if (!line || this.isClosed) return
    if (ctx.hasUI) ctx.ui.notify(line, level)
    else console.error(line)
  }

  /** Says what was not done, and why, and returns that line. What happens by itself is told once. */
  fail(ctx: ExtensionContext, what: string, error: unknown, { always = false } = {}): string {
    const why = error instanceof Error ? error.message : String(error)
    if (this.isClosed || (this.told.has(why) && !always)) return ""
    this.told.add(why)
    const line = `kramweb ${what}: ${why}`
    this.say(ctx, line, "warning")
    this.report(ctx, { problem: why })
    return line
  }

  close(): void {
    this.isClosed = true
    this.companion.close()
  }
}

function sessionOf({ sessionManager, cwd }: ExtensionContext): AgentSession {
  const path = sessionManager.getSessionFile() ?? ""
  return { agent: "pi", id: sessionManager.getSessionId(), path, cwd, version: VERSION }
}
