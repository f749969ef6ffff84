"""Says why a column that is mostly numbers or dates is text, where that is not obvious."""

import re
from collections.abc import Mapping

from tabsdatak._errors import shown
from tabsdatak._files.moments import is_date
from tabsdatak._files.numbers import is_number_like
from tabsdatak._files.source import Source
from tabsdatak._files.spellings import PADDING

_AMOUNT = re.compile(r"[$€£¥] ?-?[\d.,]+|-?[$€£¥]?[\d.,]+ ?(?:[$€£¥%]|[A-Z]{3}|k?g|[ckm]?m)")
_CODE = re.compile(r"\+*0\d+")


def explain_text(source: Source, name: str, witnesses: Mapping[str, int], is_text: bool) -> None:
    """`witnesses` are values with their lines. `is_text` means that they cannot be numbers."""
    texts = [text.strip(PADDING) for text in witnesses]
    if any(map(_CODE.fullmatch, texts)):
        return
    likely = [is_date(text) or (not is_text and is_number_like(text)) for text in texts]
    if not is_text and all(map(_AMOUNT.fullmatch, texts)):
        culprit = 0
    elif 2 * sum(likely) >= len(texts) and not all(likely):
        culprit = likely.index(False)
    else:
        if source.options.try_parse_dates and all(map(is_date, texts)):
            reason = "its dates are impossible or disagree"
            source.warn(None, f"column {name!r} was read as text: {reason}")
        return
    text, line = list(witnesses.items())[culprit]
    source.warn(line, f"column {name!r} was read as text because of {shown(text)}")
