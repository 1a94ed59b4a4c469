"""``hm.report``."""

from collections.abc import Callable, Mapping
from typing import Any

from harmonium._data.rows import Array
from harmonium._io.atomic import check_writable, replacing
from harmonium._io.formats import FilePath
from harmonium._models.base import Model
from harmonium._report.page import Settings, page
from harmonium._report.verdict import Verdict


def report(
    model: Model,
    X: Array,
    path: FilePath,
    *,
    valid: Array = None,
    sample_weight: Array = None,
    names: Mapping[str, str] | None = None,
    worded: Callable[[str], str] = str,
    **settings: Any,
) -> Verdict:
    """Write one HTML page that says whether a model is any good.

    Parameters
    ----------
    model, X, valid, sample_weight
        As for `diagnose`.
    path : path
    names : dict, optional
        What the page calls the "model", the "data" and the "valid" rows.
    worded : function, optional
        Puts each remedy in the reader's terms.
    **settings
        ``n``, ``sweeps``, ``sampler``, ``seed`` and ``backend`` as for `diagnose`, and the
        ``shape`` of the picture in each row: a pair, "auto" or None.

    Returns
    -------
    named tuple
        The ``grade`` ("good", "open", "mixed" or "poor"), a ``headline`` and the ``reason``.

    Examples
    --------
    >>> import harmonium as hm, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     hm.report(hm.RBM(4, 2), hm.parity(4), f"{folder}/r.html", sweeps=8, seed=0).grade
    'poor'
    """
    check_writable(path)
    called = {"model": "model", "data": "X", "valid": None if valid is None else "valid"}
    called |= names or {}
    html, verdict = page(model, X, valid, sample_weight, Settings(**settings), called, worded)
    with replacing(path) as temporary:
        temporary.write_text(html, encoding="utf-8", errors="replace")
    return verdict
