"""`cachelab.bill`: what was paid, from logged usage."""

import warnings
from collections.abc import Sequence
from datetime import date
from functools import cached_property
from typing import TYPE_CHECKING, Unpack

from cachelab.billing.ledger import Ledger, peak_notes
from cachelab.billing.prices import PriceBook
from cachelab.billing.summary import Totals
from cachelab.core.files import PathArg
from cachelab.core.tables import check_table_path, write_parts
from cachelab.logs.options import LogOptions, reads_logs
from cachelab.logs.reading import LogSource, read_columns
from cachelab.logs.times import time_zone

if TYPE_CHECKING:
    import pandas as pd


@reads_logs
def bill(
    logs: LogSource,
    by: str | Sequence[str] | None = None,
    *,
    out: PathArg | None = None,
    prices: PathArg | None = None,
    price_date: date | str | None = None,
    **log_options: Unpack[LogOptions],
) -> "pd.DataFrame":
    """The ledger of `logs` (paths, a DataFrame of usage, or Calls) at list prices, or its totals `by` some columns.

    `by` takes any label, `model`, `provider`, `file`, `hour`, `day`, `week` or `month`. What was skipped, unpriced or
    incomplete is in the result's `attrs["notes"]`. Unpriced calls and damaged lines also raise a warning.
    """
    result = Bill(logs, by, out, prices, price_date, log_options)
    if unpriced := result.totals.unpriced_warning():
        warnings.warn(unpriced, stacklevel=2)
    if losses := result.log.losses():
        warnings.warn(f"The bill may leave out calls. {' '.join(losses)}", stacklevel=2)
    result.table.attrs["notes"] = result.notes
    return result.table


class Bill:
    """What `bill` finds. The command line prints `totals`, and so does not wait for pandas to make `table`."""

    def __init__(
        self, logs: LogSource, by: str | Sequence[str] | None, out: PathArg | None, prices: PathArg | None,
        price_date: date | str | None, log_options: LogOptions,
    ) -> None:  # fmt: skip
        if out:
            check_table_path(out)
        self._by, self._prices = by, PriceBook.load(prices, price_date)
        self._calls, self.log = read_columns(logs, **log_options)
        self.totals = Totals(
            Ledger.in_parts(self._calls, self._prices), by or "model", time_zone(log_options.get("tz"))
        )
        self.notes = self.totals.caveats(is_stored=False) + peak_notes(self._calls, self._prices) + self.log.notes()
        if out:
            ledger = (part.frame() for part in Ledger.in_parts(self._calls, self._prices))
            write_parts([self.table] if by else ledger, out, [*self.log.files, *([prices] if prices else [])])

    @cached_property
    def table(self) -> "pd.DataFrame":
        return self.totals.groups() if self._by else Ledger(self._calls, self._prices).frame()
