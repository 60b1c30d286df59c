// Answers pi's compactions with kramweb's, and starts those that kramweb orders.

import type {
  ExtensionAPI,
  ExtensionContext,
  SessionBeforeCompactEvent,
  TurnEndEvent,
} from "@earendil-works/pi-coding-agent"
import type { Link } from "./link.ts"
import type { Cause, Declined, Offer, Order, ToolCall } from "./protocol.ts"

const NOT_COMPACTED = "did not compact"

export class Compactor {
  private ordered?: Offer // on its way through `ctx.compact()`
  private answered?: Offer
  private excuse = "" // why pi is writing its own summary
  private held?: Order // until the turn ends
  private rounds: ToolCall[][] = [] // the last two
  private work: Promise<void> = Promise.resolve()

  constructor(
    private readonly pi: ExtensionAPI,
    private readonly link: Link,
  ) {
    pi.on("session_start", (_, ctx) => {
      link.companion.onOrder = (order) => void this.inTurn(ctx, () => this.obey(ctx, order))
    })
    pi.on("session_before_compact", (event, ctx) => this.answer(event, ctx))
    pi.on("session_compact", ({ compactionEntry }, ctx) => {
      const offer = this.answered
      // pi draws the conversation anew after this event, which would wipe the line.
      if (offer?.summary === compactionEntry.summary) this.sayLater(ctx, offer.line)
      else if (ctx.mode === "tui") this.sayLater(ctx, this.excuse)
      this.excuse = ""
    })
    pi.on("input", async (_, ctx) => {
      if (!ctx.isIdle()) return
      await this.inTurn(ctx, () => this.beforePrompt(ctx))
      await this.work // an order may have crossed the question
    })
    pi.on("turn_end", (event, ctx) => this.betweenRounds(event, ctx))
    pi.on("agent_settled", async (_, ctx) => {
      const order = this.held
      this.held = undefined
      if (order) await this.inTurn(ctx, () => this.obey(ctx, order))
    })
  }

  /** Returning nothing leaves it to pi. */
  private async answer(event: SessionBeforeCompactEvent, ctx: ExtensionContext) {
    const { reason, customInstructions, signal, preparation } = event
    this.excuse = ""
    try {
      const answer = this.ordered ?? (await this.ask(ctx, reason, customInstructions, signal))
      if (answer.type === "Declined") {
        this.sayLater(ctx, answer.line)
        if (answer.lets_agent) this.excuse = answer.line
        return answer.lets_agent ? undefined : { cancel: true }
      }
      this.answered = answer
      return { compaction: { ...entryOf(answer), tokensBefore: preparation.tokensBefore } }
    } catch (error) {
      if (signal.aborted) return undefined
      this.excuse = this.link.fail(ctx, "left this compaction to pi", error, { always: true })
      return undefined
    }
  }

  private async beforePrompt(ctx: ExtensionContext): Promise<void> {
    const order = await this.due(ctx, [])
    if (order) await this.obey(ctx, order)
  }

  /** `ctx.compact()` would end the run, so here the compaction is handed over as an entry. */
  private async betweenRounds(event: TurnEndEvent, ctx: ExtensionContext) {
    if (event.outcome !== "completed" || !event.toolResults.length) return undefined
    const blocks = event.message.role === "assistant" ? event.message.content : []
    this.rounds = [...this.rounds.slice(-1), blocks.filter((block) => block.type === "toolCall")]
    try {
      const order = await this.due(ctx, event.toolResults)
      const answer = order && (await this.ask(ctx, order))
      if (answer) this.sayLater(ctx, answer.line)
      if (answer?.type !== "Offer") return undefined
      return { entries: [...event.entries, { type: "compaction" as const, ...entryOf(answer) }] }
    } catch (error) {
      if (!ctx.signal?.aborted) this.link.fail(ctx, NOT_COMPACTED, error)
      return undefined
    }
  }

  /** The offer comes first, so that a failure never makes pi write a summary early. */
  private async obey(ctx: ExtensionContext, order: Order): Promise<void> {
    if (!ctx.isIdle()) {
      if (order.compaction) this.held = order // the policy will be asked again
      return
    }
    // With no request since the last compaction, the policy's order is one that came late.
    if (!order.compaction && ctx.getContextUsage()?.tokens === null) return
    const answer = await this.ask(ctx, order)
    if (answer.type === "Declined") return this.link.say(ctx, answer.line)
    if (!ctx.isIdle()) return this.obey(ctx, order)
    this.ordered = answer
    await new Promise((onComplete, onError) => ctx.compact({ onComplete, onError })).finally(
      () => (this.ordered = undefined),
    )
  }

  /** `results` are those of the round that has just ended: none at a new prompt. */
  private async due(ctx: ExtensionContext, results: unknown[]): Promise<Order | undefined> {
    if (!hasReply(ctx)) return undefined
    const from = (await this.link.companion.standing())?.ask_from
    if (typeof from !== "number") return undefined
    const figures = this.link.figures(ctx)
    if ((figures.used ?? 0) < from) return undefined
    const answer = await this.link.ask(ctx, "Due", {
      figures,
      is_new_turn: !results.length,
      last_key: this.loggedLeaf(ctx),
      rounds: this.rounds,
      added_characters: JSON.stringify(results).length,
    })
    return answer.type === "Order" ? answer : undefined
  }

  private async ask(
    ctx: ExtensionContext,
    cause: Cause,
    focus = "",
    signal = ctx.signal,
  ): Promise<Offer | Declined> {
    const leaf = this.loggedLeaf(ctx)
    const asked = { cause, focus, last_key: leaf, figures: this.link.figures(ctx) }
    const answer = await this.link.ask(ctx, "Compact", asked, signal)
    if (answer.type === "Declined") return answer
    // pi would take a tail that it cannot find for none, and lose it.
    const branch = ctx.sessionManager.getBranch().map((entry) => entry.id)
    const fits = branch.includes(leaf) && (!answer.tail_key || branch.includes(answer.tail_key))
    if (!answer.summary || !fits) throw new Error("Its answer does not fit this conversation.")
    // What came meanwhile, such as a `!` command, is in no summary.
    return { ...answer, tail_key: answer.tail_key || (branch[branch.indexOf(leaf) + 1] ?? "") }
  }

  /** The log shows a move in `/tree` only with the next entry, so this may add one. */
  private loggedLeaf({ sessionManager }: ExtensionContext): string {
    if (sessionManager.getEntries().at(-1)?.id !== sessionManager.getLeafId()) {
      this.pi.appendEntry("kramweb.leaf")
    }
    return sessionManager.getLeafId() ?? ""
  }

  /** One at a time, so that a prompt waits for a compaction that is under way. */
  private inTurn(ctx: ExtensionContext, action: () => Promise<void>): Promise<void> {
    this.work = this.work.then(action).catch((error) => void this.link.fail(ctx, NOT_COMPACTED, error))
    return this.work
  }

  private sayLater(ctx: ExtensionContext, line: string): void {
    setImmediate(() => this.link.say(ctx, line))
  }
}

function entryOf(offer: Offer) {
  const details = { kramweb: offer.mark }
  return { summary: offer.summary, firstKeptEntryId: offer.tail_key, details }
}

function hasReply({ sessionManager }: ExtensionContext): boolean {
  return sessionManager.getEntries().some((e) => e.type === "message" && e.message.role === "assistant")
}
