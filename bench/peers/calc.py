"""The tool that the three Python peers share."""

from math import prod


async def calculator(expression: str) -> str:
    """Evaluate an arithmetic expression."""
    terms = (term.split("*") for term in expression.split("+"))
    return str(sum(prod(int(n.strip("()")) for n in term) for term in terms))
