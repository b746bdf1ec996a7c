"""Contrasts: linear combinations of states, parsed from text. Expressions arrive in URLs, and are never evaluated."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from taskonomy_core.errors import TaskonomyError, format_truncated_list
from taskonomy_core.study.manifest import ActivationSummary

MAX_EXPRESSION_LENGTH = 4000
MAX_NESTING_DEPTH = 20
EXAMPLE = "Write a sum of states, such as name=A - (B + C) / 2."

_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)(e[-+]?\d+)?(?!\w)", re.IGNORECASE)
_OPERATORS = {"+": "+", "-": "-", "−": "-", "–": "-", "*": "*", "×": "*", "/": "/", "(": "(", ")": ")"}

type Value = float | np.ndarray
type Token = str | Value


class Contrast(NamedTuple):
    name: str
    label: str
    expression: str
    coefficients: np.ndarray
    """By state."""


def parse_contrasts(summary: ActivationSummary, texts: Sequence[str]) -> list[Contrast]:
    """Each text is `expression` or `name=expression`. Without any, every state is a contrast."""
    rows = np.eye(len(summary.states))
    known = [Contrast(s.name, s.label, s.name, row) for s, row in zip(summary.states, rows, strict=True)]
    if not texts:
        return known
    state_vocabulary = _Vocabulary(known)
    stored = [Contrast(name, name, text, state_vocabulary.parse(text)) for name, text in summary.contrasts.items()]
    vocabulary = _Vocabulary([*known, *stored])
    contrasts: dict[str, Contrast] = {}
    for text in map(str.strip, texts):
        contrast = vocabulary.find(text)
        if contrast is None:
            name, _, expression = map(str.strip, text.rpartition("="))
            contrast = Contrast(name or expression, name or expression, expression, vocabulary.parse(expression))
        if not np.array_equal(contrasts.setdefault(contrast.name, contrast).coefficients, contrast.coefficients):
            raise TaskonomyError(f"`contrasts`: Two different contrasts are named {contrast.name!r}. Rename one.")
    return list(contrasts.values())


class _Vocabulary:
    """Names and labels in any letter case. They may hold spaces and operators, so the longest match wins."""

    def __init__(self, contrasts: list[Contrast]) -> None:
        self._names = {contrast.name: contrast for contrast in contrasts}
        self._matches: dict[str, dict[str, Contrast]] = defaultdict(dict)
        for contrast in contrasts:
            for spelling in (contrast.name, contrast.label):
                self._matches[spelling.casefold()][contrast.name] = contrast
        spellings = sorted({text for c in contrasts for text in (c.name, c.label) if text}, key=len, reverse=True)
        self._pattern = re.compile(rf"({'|'.join(map(re.escape, spellings))})(?![\w.])", re.IGNORECASE)

    def find(self, text: str) -> Contrast | None:
        if text in self._names:
            return self._names[text]
        matches = self._matches.get(text.casefold(), {})
        if len(matches) > 1:
            raise TaskonomyError(f"`contrasts`: {text!r} could be any of {format_truncated_list(matches)}. Name one.")
        return next(iter(matches.values()), None)

    def parse(self, expression: str) -> np.ndarray:
        if len(expression) > MAX_EXPRESSION_LENGTH:
            raise TaskonomyError(f"`contrasts`: An expression has more than {MAX_EXPRESSION_LENGTH:,} characters.")
        tokens = self._split_tokens(expression)[::-1]
        try:
            with np.errstate(all="ignore"):
                value = _parse_sum(tokens, 0)
            if tokens:
                raise SyntaxError("lacks an operator, or has an unmatched parenthesis")
            if isinstance(value, float) or not value.any() or not np.isfinite(value).all():
                raise SyntaxError("gives no state a finite coefficient other than 0")
        except SyntaxError as error:
            raise TaskonomyError(f"`contrasts`: {expression[:80]!r} {error}. {EXAMPLE}") from None
        return value

    def _split_tokens(self, expression: str) -> list[Token]:
        tokens: list[Token] = []
        while expression := expression.lstrip():
            name, number = self._pattern.match(expression), _NUMBER.match(expression)
            # A state may be named 2. It is a number only where it multiplies or divides.
            is_factor = number and (_peek(tokens) == "/" or expression[number.end() :].lstrip().startswith("*"))
            if name and not is_factor and (contrast := self.find(name[0])):
                token, length = contrast.coefficients, name.end()
                tokens.append(token)
            elif number:
                tokens.append(float(number[0]))
                length = number.end()
            elif expression[0] in _OPERATORS:
                tokens.append(_OPERATORS[expression[0]])
                length = 1
            else:
                unknown = re.split(r"[-+*/()]", expression)[0].strip()
                raise TaskonomyError(
                    f"`contrasts`: The study has no state or contrast {unknown[:80]!r}. It has "
                    f"{format_truncated_list(self._names, 60)}."
                )
            expression = expression[length:]
        return tokens


def _peek(tokens: list[Token]) -> str:
    """The last token if it is an operator."""
    return tokens[-1] if tokens and isinstance(tokens[-1], str) else ""


def _parse_sum(tokens: list[Token], depth: int) -> Value:
    """Recursive descent. `tokens` is reversed, and consumed from its end."""
    total = _parse_product(tokens, depth)
    while _peek(tokens) in ("+", "-"):
        term = _parse_product(tokens, depth)  # its sign is part of its first factor
        if isinstance(term, float) != isinstance(total, float):
            raise SyntaxError("adds a number to a state")
        total = total + term
    return total


def _parse_product(tokens: list[Token], depth: int) -> Value:
    product = _parse_factor(tokens, depth)
    while (operator := _peek(tokens)) in ("*", "/"):
        tokens.pop()
        factor = _parse_factor(tokens, depth)
        if not isinstance(factor, float) and (operator == "/" or not isinstance(product, float)):
            raise SyntaxError("is not linear in the states")
        if operator == "/" and factor == 0:
            raise SyntaxError("divides by 0")
        product = product * factor if operator == "*" else product / factor
    return product


def _parse_factor(tokens: list[Token], depth: int) -> Value:
    if depth > MAX_NESTING_DEPTH:
        raise SyntaxError(f"is nested more than {MAX_NESTING_DEPTH} levels deep")
    token = tokens.pop() if tokens else ""
    if not isinstance(token, str):
        return token
    if token in ("+", "-"):
        return (1.0 if token == "+" else -1.0) * _parse_factor(tokens, depth + 1)
    if token != "(":
        raise SyntaxError("lacks a state or a number")
    value = _parse_sum(tokens, depth + 1)
    if _peek(tokens) != ")":
        raise SyntaxError("lacks an operator, or has an unmatched parenthesis")
    tokens.pop()
    return value
