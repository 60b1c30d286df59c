"""What the page, the API and `--json` say of the things that requests carry."""

from collections import Counter
from datetime import date
from typing import Literal

from pydantic import BaseModel, Field

from core_app.text import clip, counted
from ledger_app.rules.removals import Verdict
from sessions_app.rules.formats.registry import FORMATS
from sessions_app.rules.listed import Item, ItemKind

KINDS = {
    "mcp_server": "MCP server",
    "skill": "Skill",
    "instruction_file": "Instruction file",
    "hook": "Hook",
    "plugin": "Plugin",
}
CarriedKind = Literal["mcp_server", "skill", "instruction_file", "hook", "plugin"]


class OfAgent(BaseModel):
    agent: str

    @property
    def agent_label(self) -> str:
        return FORMATS[self.agent].label


class WayToRemove(BaseModel):
    how: str
    change: str = Field(description="A quoted command, or text for a settings file. May be blank.")


class CarriedPart(OfAgent):
    """Its tokens and cost are estimates, scaled to the bills and at each request's own prices."""

    kind: CarriedKind
    name: str
    path: str = Field(default="", description="Of a file or a skill, where the log gives it.")
    tokens: int = Field(description="In the average request that carried it, all copies together.")
    tokens_sent: int
    requests: int
    sessions: int
    cost_usd: float | None = Field(description="Null if no such request has a price.")
    is_partly_priced: bool
    uses: int | None = Field(description="Null for a file or a hook: no log shows their use.")
    last_used: date | None
    last_carried: date
    is_gone: bool = Field(description="The later sessions of each of its projects lack it.")
    projects: list[str]

    @property
    def kind_label(self) -> str:
        return KINDS[self.kind]

    @property
    def cost_per_use(self) -> float | None:
        return self.cost_usd / self.uses if self.uses and self.cost_usd else None


class CarriedItem(CarriedPart):
    parts: list[CarriedPart] = Field(default=[], description="A plugin's skills and servers.")
    remove: list[WayToRemove]


class RepeatedListing(BaseModel):
    session: str
    title: str
    message: str = Field(description="The key of the second copy.")
    kind: CarriedKind
    copies: int
    tokens: int = Field(description="Of one copy.")
    cost_usd: float | None = Field(description="Of the extra copies. The items' costs include it.")

    @property
    def text(self) -> str:
        subject = "list of skills" if self.kind == "skill" else "same text"
        return f"The {subject} was in the context {self.copies} times at once"


class RemovedItem(BaseModel):
    kind: CarriedKind
    name: str
    tokens: int


class RemovalResult(OfAgent):
    """The sizes are medians of the billed fixed part, over sessions with the same model."""

    project: str
    day: date = Field(description="Of the first session without these items.")
    items: list[RemovedItem]
    expected_tokens: int
    tokens_before: int | None
    tokens_after: int
    sessions_before: int
    sessions_after: int
    verdict: Verdict
    text: str

    @property
    def subject(self) -> str:
        """The largest of the items, with a plugin's as one."""
        plugin_of = FORMATS[self.agent].plugin_of
        owned = [(plugin_of(Item(ItemKind(i.kind), i.name)), i.name) for i in self.items]
        plugins = Counter(plugin for plugin, _ in owned if plugin)
        names = [f"{plugin} ({counted(count, 'item')})" for plugin, count in plugins.items()]
        names += (name for plugin, name in owned if not plugin)
        more = f" and {len(names) - 3} more" if len(names) > 3 else ""
        return ", ".join(clip(name, 60) for name in names[:3]) + more


class CountedPart(BaseModel):
    name: str
    tokens: int


class AgentsCount(BaseModel):
    """What a connected agent says that it sends beside the conversation."""

    session: str
    parts: list[CountedPart] = Field(description="The largest first.")


class SystemPrompt(BaseModel):
    """What the session page calls "System prompt and tools"."""

    tokens: int | None = Field(description="In the average request.")
    not_itemized_share: float | None
    agents_count: AgentsCount | None = Field(
        default=None, description="Of the newest session with one."
    )

    @property
    def itemized_share(self) -> float:
        return 0 if self.not_itemized_share is None else 1 - self.not_itemized_share


class Carried(BaseModel):
    items: list[CarriedItem] = Field(description="The most costly first.")
    cost_usd: float | None = Field(description="Of all items.")
    unused_cost_usd: float | None = Field(description="Of those still carried, with no use logged.")
    system_prompt: SystemPrompt
    repeats: list[RepeatedListing]
    removals: list[RemovalResult] = Field(description="The newest first.")
    sessions_waiting: int = Field(description="How many the worker has yet to look through.")
