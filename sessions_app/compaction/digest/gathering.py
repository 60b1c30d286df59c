"""Collecting the facts of a run of messages."""

from collections.abc import Sequence

from sessions_app.compaction.digest.earlier import read_summary
from sessions_app.compaction.digest.facts import Facts
from sessions_app.compaction.digest.failures import find_failures
from sessions_app.compaction.digest.files import common_root, find_files
from sessions_app.compaction.digest.names import score_names
from sessions_app.compaction.digest.prose import shorten
from sessions_app.compaction.digest.requests import (
    Constraint,
    UserRequest,
    find_constraints,
    find_requests,
)
from sessions_app.compaction.digest.steps import steps_of
from sessions_app.compaction.digest.todos import find_todos
from sessions_app.transcript import Kind, Message, Role


def gather_facts(messages: Sequence[Message]) -> Facts:
    facts = Facts(steps=steps_of(messages), names=score_names(messages))
    for message in messages:
        if message.kind is Kind.SUMMARY:
            read_summary(message.text, facts)
    _add_requests(facts, find_requests(messages))
    _add_reply(facts, messages)
    facts.files = find_files(facts.steps, facts.files)
    facts.root = common_root(file.path for file in facts.files) or facts.root
    facts.failures = find_failures(facts.steps, facts.failures)
    facts.todos = find_todos(messages, facts.todos)
    for step in facts.steps:
        arguments = step.call.arguments
        if step.call.name == "ExitPlanMode" and step.succeeded and isinstance(arguments, dict):
            facts.plan = str(arguments.get("plan") or facts.plan)
    return facts


def _add_requests(facts: Facts, requests: list[UserRequest]) -> None:
    if facts.requests:
        facts.requests[-1].reply = facts.requests[-1].reply or facts.reply
    # A request that stayed in the context beside a summary is in that summary too.
    repeated = {shorten(request.text, 60) for request in requests if len(request.text) > 40}
    facts.requests = [old for old in facts.requests if shorten(old.text, 60) not in repeated]
    facts.requests += requests
    facts.constraints += (found for request in requests for found in find_constraints(request))
    newest: dict[str, Constraint] = {}
    for constraint in reversed(facts.constraints):
        newest.setdefault(constraint.text.casefold(), constraint)
    facts.constraints = list(reversed(newest.values()))
    if not facts.opening and not facts.earlier_goal:
        texts = [request.text for request in facts.requests[:3]]
        facts.opening = next((text for text in texts if len(text) > 15), "".join(texts[:1]))


def _add_reply(facts: Facts, messages: Sequence[Message]) -> None:
    latest_key = facts.requests[facts.latest_index].key if facts.requests else ""
    for message in messages:
        if message.key == latest_key:
            facts.reply, facts.is_answered = "", False
        elif message.role is Role.ASSISTANT:
            facts.reply = message.text.strip() or facts.reply
            facts.is_answered = bool(message.text.strip()) and not message.calls
