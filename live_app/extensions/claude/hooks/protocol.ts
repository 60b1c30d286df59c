// What this extension uses of `live_app/rules/protocol.py`, which says what each field means.

export type AgentSession = {
  agent: "claude"
  id: string
  path: string
  cwd: string
  version: string
  data_rules: readonly string[] | null
}

export type Figures = {
  used?: number
  window: number
  threshold?: number
  compacts_itself: boolean
  is_threshold_chosen: boolean
  is_threshold_settled: boolean
}

export type ContextPart = { name: string; tokens: number; source?: string }
export type Breakdown = Record<"categories" | "mcp_tools" | "memory_files" | "skills", ContextPart[]>

export type Report = {
  status?: "busy" | "waiting" | "idle"
  waiting_for?: string
  figures?: Figures
  limits?: { kind: string; percent_used: number; resets_at?: string }[]
  breakdown?: Breakdown
  problem?: string
}

export type Order = { type: "Order"; reason: string; compaction: string }
export type Standing = { type: "Standing"; ask_from: number | null; is_left_alone: boolean }
export type Done = { type: "Done" }
export type Cause = "manual" | "threshold" | Order
export type Declined = { type: "Declined"; line: string; lets_agent: boolean; focus: string }

export type OfferedMessage = {
  role: "user" | "assistant" | "tool"
  text: string
  calls: { id: string; name: string; arguments: Record<string, unknown> }[]
  call_id: string
  is_error: boolean
}

export type Offer = {
  type: "Offer"
  messages: OfferedMessage[]
  mark: Record<string, string | number | boolean | string[]>
  line: string
  tokens_before: number
  tokens_after: number
}

export type ToolAnswer = { text: string; is_error: boolean; image: string; media_type: string }
export type ToolEdit = { type: "ToolEdit"; output: string | null; addition: string }
export type ToolFinished = {
  call: ToolCall
  output: string
  is_error: boolean
  subagent_id: string
  has_tool: boolean
}

export type ToolCall = { id: string; name: string; arguments: unknown }
export type Due = {
  figures: Figures
  is_new_turn: boolean
  last_key: string
  rounds: ToolCall[][]
  added_characters: number
}

export type Compact = {
  cause: Cause
  focus: string
  last_key: string
  figures: Figures
  is_trial?: boolean
  may_be_overflow?: boolean
  has_tool?: boolean
}

// Each event's fields, and its answers.
export type Events = {
  Report: [Report, Done]
  Close: [Record<never, never>, Done]
  Due: [Due, Order | Done]
  Compact: [Compact, Offer | Declined]
  CallTool: [{ name: string; arguments: unknown; subagent_id: string }, ToolAnswer]
  ToolFinished: [ToolFinished, ToolEdit | Done]
  Prompted: [Record<never, never>, ToolEdit | Done]
}

export type Line =
  | { id: number; answer?: unknown; error?: string }
  | { notice: Order | Standing; session_id: string }
