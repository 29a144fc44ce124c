"""What every layer may use and knows nothing of models: words, units, the host, progress."""

from workbench.support.collector import collector_paused
from workbench.support.host import available_host_bytes, blas_threads, physical_cores, usable_cores
from workbench.support.host import python_environment
from workbench.support.text import (
    TEXT_LIMIT,
    Cells,
    a_type,
    counted,
    printable,
    report,
    short_name,
    shorten,
)
from workbench.support.units import format_bytes, format_count, format_element, format_error
from workbench.support.units import format_figure, format_seconds, parse_bytes
