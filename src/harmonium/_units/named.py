"""``hm.units_named``."""

from harmonium._errors import refusal, say
from harmonium._units.base import Units
from harmonium._units.description import spelled, spellings


def units_named(kind: str, n: int) -> Units:
    """Return ``n`` units of a kind that is given as text, with its arguments after colons.

    Examples
    --------
    >>> import harmonium as hm
    >>> hm.units_named("categorical:5", 3) == hm.Categorical(3, 5)
    True
    """
    if (units := spelled(kind, n)) is None:
        *most, last = spellings()
        raise refusal(say("{kind} must be {} or {}, not {}.", ", ".join(most), last, repr(kind)))
    return units
