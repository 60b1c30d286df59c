"""How `kramweb ledger carried` prints its answer."""

from typing import TYPE_CHECKING

import click

from core_app.text import clip
from kramweb.cli.common import print_table
from kramweb.terminal import note, printable

if TYPE_CHECKING:
    from ledger_app.carried.answers import Carried, CarriedItem

ADVISED = 3


def print_carried(found: "Carried", limit: int) -> None:
    from core_app.templatetags.ui import money, percent, tokens

    if found.items:
        headings = (">Cost", ">Tokens", ">Requests", ">Uses", "Agent", "Kind", "Name")
        print_table(headings, map(_cells, found.items[:limit]))
        note(f"\nEstimates, at list prices. All {len(found.items)} cost {money(found.cost_usd)}.")
        note("No log shows whether an instruction file or a hook was of use.")
    else:
        note("No log here lists an MCP server, skill, instruction file or hook.")
    if size := found.system_prompt.tokens:
        share = percent(found.system_prompt.not_itemized_share)
        note(f"System prompt and tools: {tokens(size)} tokens a request, {share} not itemized.")
    if count := found.system_prompt.agents_count:
        parts = ", ".join(f"{part.name} {tokens(part.tokens)}" for part in count.parts)
        note(printable(f"By the agent's own count, in session {count.session}: {parts}."))
    for item in [i for i in found.items if i.uses == 0 and not i.is_gone][:ADVISED]:
        click.echo(printable(f"\n{item.kind_label} {item.name}: no use in these sessions."))
        for way in item.remove:
            click.echo(printable(f"  {way.how}"))
            for line in way.change.splitlines():
                click.echo(printable(f"    {line}"))
    for repeat in found.repeats[:ADVISED]:
        extra = (
            f"{tokens(repeat.tokens)} tokens each; the extra copies cost {money(repeat.cost_usd)}"
        )
        click.echo(f"\nSession {repeat.session}: {repeat.text}, {extra}.")
    for removal in found.removals[:ADVISED]:
        heading = f"Gone from {removal.project} since {removal.day}: {removal.subject}"
        click.echo(f"\n{printable(heading)}")
        click.echo(f"  {removal.text}")


def _cells(item: "CarriedItem") -> tuple[str, ...]:
    from core_app.templatetags.ui import money, number, tokens

    name = clip(item.path if item.kind == "instruction_file" else item.name, 70)
    return (
        *(money(item.cost_usd), tokens(item.tokens), number(item.requests), number(item.uses)),
        *(item.agent_label, item.kind_label, name + " (gone)" * item.is_gone),
    )
