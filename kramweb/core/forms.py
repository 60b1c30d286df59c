"""Reads a page's query string."""

from typing import Any

from django import forms

from kramweb.core.errors import KramwebError


def validated(form: forms.Form) -> dict[str, Any]:
    """The values that were given. A bad one is an error that names it."""
    for name, errors in form.errors.items():
        raise KramwebError(f"The address has a bad “{name}”: {errors[0]}")
    return {name: value for name, value in form.cleaned_data.items() if value not in (None, "")}
