"""`kramweb ledger`, its findings and its replays."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from core_app.text import clip, counted
from kramweb.cli.carried import print_carried
from kramweb.cli.common import json_option, parse_day, print_json, print_table, with_actor
from kramweb.cli.limits import limits, print_limits
from kramweb.terminal import note, printable
from ledger_app.rules.findings import WasteKind
from ledger_app.rules.grouping import DIMENSIONS, Grouping

if TYPE_CHECKING:
    from core_app.access import Actor
    from ledger_app.reports import ReportRow
    from ledger_app.scope import LedgerScope

TOKENS = click.IntRange(min=1)


def scope_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        json_option,
        click.option("--to", "last_day", metavar="DAY", help="The last day."),
        click.option("--from", "first_day", metavar="DAY", help="YYYY-MM-DD, today or yesterday."),
        click.option("--session", default="", help="Only this session's own requests."),
        click.option("--person", default="", help="Only this user, on a team server."),
        click.option("--model", default="", help="Only this model."),
        click.option("--project", default="", help="Only the project with this name or path."),
        click.option("--agent", default="", help="Only this agent."),
    ):
        command = option(command)
    return command


def _scope(actor: "Actor", filters: dict[str, Any]) -> "LedgerScope":
    from ledger_app import upkeep
    from ledger_app.scope import LedgerScope

    upkeep.catch_up()
    days = {name: parse_day(filters[name]) for name in ("first_day", "last_day")}
    return LedgerScope.of(actor, **filters | days)


@click.group(invoke_without_command=True)
@scope_options
@click.option(
    "--by",
    type=click.Choice(Grouping, case_sensitive=False),
    default="day",
    help="How to group the rows.",
)
@click.option(
    "--split",
    type=click.Choice([each.value for each in DIMENSIONS]),
    help="Split each day, week or month by this.",
)
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@click.option("--rebuild", is_flag=True, help="First work out every figure again.")
@click.pass_context
def ledger(context: click.Context, /, **options: Any) -> None:
    """Show what was spent, at list prices, and what compactions saved."""
    if context.invoked_subcommand is None:
        _report(**options)
    else:
        context.default_map = {context.invoked_subcommand: options}


ledger.add_command(limits)


@with_actor
def _report(
    actor: "Actor",
    by: Grouping,
    split: str | None,
    as_json: bool,
    as_csv: bool,
    rebuild: bool,
    **filters: Any,
) -> None:
    from ledger_app import export, upkeep

    if as_json and as_csv:
        raise click.UsageError("Choose one of --json and --csv.")
    if split and (as_csv or not by.is_period):
        raise click.UsageError("--split goes with days, weeks or months, and not with --csv.")
    if rebuild:
        upkeep.rebuild()
    scope = _scope(actor, filters)
    if as_json:
        print_json(export.as_json(scope, by, split, waits=True))
    elif as_csv:
        click.echo(export.as_csv(scope, by).encode(), nl=False)
    else:
        print_limits(actor)
        _print_report(scope, by, split)


def _print_report(scope: "LedgerScope", by: Grouping, split: str | None) -> None:
    from core_app.templatetags.ui import money, number, tokens
    from ledger_app.payback import projections
    from ledger_app.promises import since_connecting
    from ledger_app.reports import LedgerReport
    from ledger_app.scope import LedgerScope
    from ledger_app.templatetags.ledger import saved, share

    report = LedgerReport(scope)
    if report.totals.is_empty:
        if latest := LedgerReport(scope.on_days(None, None)).last_day():
            note(f"Nothing was spent on these days. The latest request was on {latest}.")
        elif LedgerReport(LedgerScope(scope.actor)).last_day():
            note("No request matches these filters.")
        else:
            note("The ledger has nothing here. `kramweb sync` imports your sessions.")
        return
    sources = list(report.totals.by_source)

    def cells(label: str, row: "ReportRow") -> list[str]:
        total, nets = row.total, (saved(row.of_source(source), "usd") for source in sources)
        cost = money(total.cost_usd) + ("*" if total.unpriced_requests else "")
        return [label, number(total.requests), tokens(total.known_tokens), cost, *nets]

    parts = report.split(by, Grouping(split)) if split else {}
    labels = {row.key: row.label for row in report.rows(Grouping(split))} if split else {}
    lines = []
    for row in report.rows(by):
        lines.append(cells(row.label, row))
        for key, spend in parts.get(row.key, {}).items():
            figures = number(spend.requests), tokens(spend.tokens), money(spend.cost_usd)
            lines.append([f"· {labels.get(key, key)}", *figures, *[""] * len(sources)])
    print_table(
        [by.capitalize(), ">Requests", ">Tokens", ">Spent", *(f">Saved by {s}" for s in sources)],
        [*lines, cells("Total", report.totals)],
    )
    note("\nCosts are at list prices. Savings are after their costs.")
    if scope.has_demo():
        note("These figures include made-up demo sessions.")
    if report.totals.total.estimated_summary_tokens:
        note("Summary calls that the agent did not log are estimated.")
    if report.totals.total.spared_tokens or report.totals.total.larger_tokens:
        note("What the agent would have done without kramweb is estimated.")
    if since := since_connecting(scope.actor, waits=True):
        note(
            f"Since connecting on {since.day}, kramweb saved {share(since.realized_share)} of your "
            f"spend. A replay of the advised policy had projected {share(since.projected_share)}."
        )
    if unpriced := report.totals.total.unpriced_requests:
        reasons = (cause.reason for cause in report.unpriced())
        note(" ".join([f"* Leaves out {counted(unpriced, 'request')} with no price.", *reasons]))
    if waiting := projections(scope):
        note(f"Compactions that save nothing until they are resumed: {len(waiting)}.")


@ledger.command()
@scope_options
@click.option("--kind", type=click.Choice(WasteKind, case_sensitive=False), help="List only these.")
@click.option("--limit", type=click.IntRange(1, 10_000), default=20, help="How many to list.")
@with_actor
def findings(
    actor: "Actor", as_json: bool, kind: WasteKind | None, limit: int, **filters: Any
) -> None:
    """List what would have saved more, the most costly first."""
    from core_app.templatetags.ui import money
    from ledger_app import export
    from ledger_app.findings import Coverage
    from ledger_app.reviewing import review, unreviewed

    scope = _scope(actor, filters)
    review(unreviewed(scope))
    found = export.findings_json(scope, kind or "", limit)
    if as_json:
        print_json(found)
    elif found["causes"]:
        click.echo(printable(f"The one thing to change: {found['causes'][0]['advice']}\n"))
        print_table(
            [">Cost", "Day", "Session", "What happened"],
            [(money(f["cost_usd"]), f["day"], f["session"], f["text"]) for f in found["findings"]],
        )
    else:
        note(Coverage(**found["coverage"]).nothing_found)


@ledger.command()
@scope_options
@with_actor
def details(actor: "Actor", as_json: bool, **filters: Any) -> None:
    """Show why some days cost what they did."""
    from core_app.templatetags.ui import money
    from ledger_app.details import as_json as details_json
    from ledger_app.findings import Coverage
    from ledger_app.reviewing import review, unreviewed

    scope = _scope(actor, filters)
    review(unreviewed(scope))
    why = details_json(scope)
    if as_json:
        return print_json(why)
    coverage, usual, misses = Coverage(**why["coverage"]), why["usual_day_usd"], why["cache_misses"]
    if not coverage.requests:
        return note(coverage.nothing_found)
    compared = f"; a usual day costs {money(usual)}" if usual else ""
    click.echo(f"Spent {money(why['cost_usd'])} at list prices{compared}.")
    if misses["count"]:
        click.echo(f"Cache misses: {misses['count']:,}, for {money(misses['cost_usd'])}.")
    for heading, rows, name in (
        ("Session", why["sessions"], "title"),
        ("Project", why["projects"], "project_label"),
        ("Model", why["models"], "model"),
        ("Finding", why["findings"], "text"),
    ):
        if rows:
            click.echo()
            cells = [(money(row["cost_usd"]), clip(row[name], 90)) for row in rows]
            print_table([">Cost", heading], cells)
    if coverage.gaps:
        note(f"\n{coverage.gaps}")
    return None


@ledger.command()
@scope_options
@click.option("--limit", type=click.IntRange(min=1), default=20, help="How many rows to print.")
@with_actor
def carried(actor: "Actor", as_json: bool, limit: int, **filters: Any) -> None:
    """Rank MCP servers, skills, instruction files and hooks by what they cost to carry."""
    from ledger_app.carried.report import carried_in
    from ledger_app.reviewing import review, unreviewed

    scope = _scope(actor, filters)
    review(unreviewed(scope))
    found = carried_in(scope)
    if as_json:
        print_json(found.model_dump(mode="json"))
    else:
        print_carried(found, limit)


@ledger.command()
@scope_options
@click.option("--advised", is_flag=True, help="Replay what `hooks install --auto` runs.")
@click.option(
    "--compact-at",
    type=click.Choice(["soft", "hard"]),
    help="Compact when the window is getting full (soft) or nearly full (hard).",
)
@click.option("--compact-when-cold", is_flag=True, help="Compact when the cache has expired.")
@click.option("--prune-over", type=TOKENS, help="Clear old output in a context of more tokens.")
@click.option("--externalize-over", type=TOKENS, help="Keep a preview of output of more tokens.")
@click.option("--model-summary", is_flag=True, help="Pay the session's model for each summary.")
@with_actor
def replay(actor: "Actor", as_json: bool, **options: Any) -> None:
    """Project what a policy would have cost on the real requests."""
    from core_app.templatetags.ui import money, number, percent
    from ledger_app.replays import replay_flags, replay_json
    from ledger_app.rules.replay_flags import as_python, policy_from_flags

    flags: dict[str, Any] = {"compact_at": options.pop("compact_at") or ""}
    for name in ("compact_when_cold", "prune_over", "externalize_over", "model_summary", "advised"):
        flags[name] = options.pop(name)
    policy, scope = policy_from_flags(**flags), _scope(actor, options)
    outcome = replay_flags(scope, flags)
    if as_json:
        print_json(replay_json(flags, outcome))
        return
    saving = f"{money(outcome.net_usd)} ({percent(outcome.net_usd, outcome.real_usd)})"
    counts = map(number, (outcome.requests, outcome.compactions, outcome.prunes))
    print_table(
        [">Requests", ">Compactions", ">Prunes", ">Real cost", ">Replayed", ">Projected saving"],
        [(*counts, money(outcome.real_usd), money(outcome.replayed_usd), saving)],
    )
    if worst := outcome.worst_session:
        note(
            f"\nSessions that would cost more: {outcome.sessions_worse_off}. The worst, "
            f"{worst.session}, saves {money(worst.net_usd)} of {money(worst.real_usd)}."
        )
    note(f"\n{outcome.assumption}")
    if flags["advised"]:
        note("\nTo turn it on: kramweb hooks install --auto")
    else:
        note(f"\nTo run it in an agent that uses kramweb.client: {as_python(policy)}")
