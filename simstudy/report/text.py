"""Numbers, factor names and factor values as text."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

MISSING = "–"
MAX_DIGITS = 8
ERROR_NOTE = "Monte Carlo standard errors are in brackets."
TITLES = frozendict(
    n_examinees="Examinees",
    items="Item bank",
    n_items="Items",
    n_cheaters="Cheaters",
    share="Share aberrant",
    n_exposed="Exposed items",
    exposed_share="Share exposed",
    n_false_listed="Secure items listed",
    n_multipart="Multi-part questions",
    n_rings="Rings",
    n_forms="Forms",
    n_anchors="Anchor items",
    cheater_mean="Cheaters' mean ability",
    cheater_sd="Cheaters' ability SD",
    testlet_sd="Testlet SD",
    missing="Share missing",
    type1_error="Type I error",
    auc="AUC",
    alpha="α",
    stratum="True ability",
)


def is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def format_title(name: str) -> str:
    return TITLES.get(name) or name[:1].upper() + name[1:].replace("_", " ")


def format_noun(name: str) -> str:
    """A title, for the middle of a sentence."""
    title = format_title(name)
    return title if name in ("auc", "type1_error") else title[:1].lower() + title[1:]


def format_value(value: Any) -> str:
    """A factor's value."""
    if isinstance(value, str | bool):
        return str(value)
    return MISSING if is_missing(value) else f"{value:.6g}".replace("-", "−") if value % 1 else _format_integer(value)


def _format_integer(value: float) -> str:
    return f"{value:z.0f}".replace("-", "−")


def format_setting(values: Mapping[str, Any], separator: str = ", ") -> str:
    pairs = (f"{format_title(name)}: {format_value(value)}" for name, value in values.items() if not is_missing(value))
    return separator.join(pairs)


def format_decimal(value: float, digits: int = 3) -> str:
    return MISSING if is_missing(value) else f"{value:z.{digits}f}".replace("-", "−")


def format_share(share: float) -> str:
    """A percentage that is 0% or 100% only if it is exactly so."""
    text = f"{share:.0%}"
    return "<1%" if share and text == "0%" else ">99%" if share < 1 and text == "100%" else text


def format_estimate(estimate: float, mcse: float, digits: int = 3) -> str:
    """An estimate with its standard error. A rate that would round to almost 0 gets two significant digits."""
    if is_missing(estimate):
        return MISSING
    if 0 < estimate < 2 * 10.0**-digits:
        digits = max(digits, min(1 - math.floor(math.log10(estimate) + 1e-3), MAX_DIGITS))
    return format_decimal(estimate, digits) + ("" if is_missing(mcse) else f" ({format_decimal(mcse, digits + 1)})")


def join_words(words: Iterable[str]) -> str:
    *others, last = list(words) or [""]
    return f"{', '.join(others)} and {last}" if others else last


def join_sentences(*sentences: str) -> str:
    return " ".join(filter(None, sentences))
