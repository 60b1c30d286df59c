// What Claude Code holds for this extension.

export type IsUnguarded = boolean

declare module "claude-code" {
  interface PluginState {
    kramweb: { isUnguarded: IsUnguarded }
  }
}
