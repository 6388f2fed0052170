"""Numbers as people read them."""

import math
import unicodedata

SCORE_NAMES = {"log_loss": "log loss", "auc": "AUC", "r2": "R²", "rmse": "RMSE", "mae": "MAE"}
_MOST_DECIMALS = 6
_MOST_DIGITS = 6.5  # of a factor that is written out
_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_YEARS = 1700, 2200  # numbers that all lie in here get no comma


def score(name: str, value: float | None) -> str:
    """Only errors have the target's units, in which a tiny number may matter."""
    return number(value) if name in ("rmse", "mae") else number(value, smallest=0)


def number(value: float | None, sign: str = "", digits: int = 4, smallest: float = 1e-3) -> str:
    if value is None:
        return "undefined"
    if isinstance(value, int):
        return f"{value:,}"
    if value and not smallest <= abs(value) < 1e12:
        return f"{value:{sign}.{digits - 1}e}"
    decimals = max(0, digits - 1 - math.floor(math.log10(abs(value)))) if abs(value) >= 1 else digits
    return f"{value:{sign}z,.{decimals}f}"


def quantity(value: float, span: float = 0.0, sign: str = "", aligned: bool = False) -> str:
    """Rounded to three digits of `span`, the range that it is one of; or else to three of its own."""
    size = abs(span or value)
    decimals = 2 - math.floor(math.log10(size)) if 0 < size < math.inf else 0
    value = round(float(value), decimals)
    digits = f".{decimals}f" if aligned and 0 < decimals <= _MOST_DECIMALS else ".12g"
    is_year = not sign and _YEARS[0] < value < _YEARS[1] and size < _YEARS[1] - _YEARS[0]
    group = "" if is_year else ","
    return f"{value:{sign}z{group}{digits}}".replace("-", "−") if value else "0"


def amount(value: float, unit: str) -> str:
    """Such as £1,610 or 23.4 kmpl."""
    text = number(value, digits=3)
    return unit + text if unit and unicodedata.category(unit[-1]) == "Sc" else f"{text} {unit}".strip()


def percent(share: float, sign: str = "") -> str:
    """With a decimal where whole numbers would hide the distance from none or all."""
    if not sign and (0 < share < 0.001 or 0.999 < share < 1):
        return "<0.1%" if share < 0.5 else ">99.9%"
    fine = 0 < abs(share) < 0.095 or (not sign and 0.905 < share < 1)
    return f"{share:{sign}z,.{int(fine)}%}".replace("-", "−")


def factor(logarithm: float) -> str:
    """Such as ×2.5, ÷40 or ×10¹²: a large divisor is easier to read than a small multiplier."""
    if (digits := abs(logarithm) / math.log(10)) > _MOST_DIGITS:
        text = "10" + f"{digits:.0f}".translate(_RAISED)
    else:
        size = 10**digits
        text = quantity(size, size if size < 2 else 10 * size)
    return ("×" if logarithm >= 0 or text == "1" else "÷") + text
