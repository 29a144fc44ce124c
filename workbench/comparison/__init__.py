"""Compare two models, or one model on two engines, value by value.

`alignment` pairs their values, through the `forms` that a quantizer gives them.
A `trial` runs both `sides` in `lockstep` on one feed and judges
each pair. The feeds add up in a `tally`, which becomes a `ranking`, a `verdict` and the `result`.
`ruins` looks in it for ruined `channels`, and `effects` `replay` the reference from each piece on.
What only an optimized run shows is traced by `optimizer_blame`, which is done by `minimizing`.
`mending` joins the two models at aligned values.
In `exports` the reference is a PyTorch module, or recorded values.
"""

from workbench.comparison.driver import compare
from workbench.comparison.exports.result import compare_export, is_source
from workbench.comparison.mending.driver import Request as MendRequest, mend
from workbench.comparison.mending.result import Mending
from workbench.comparison.minimizing.reproducer import Reproducer, minimize
from workbench.comparison.result import Comparison
from workbench.comparison.tolerance import Tolerance
from workbench.comparison.trial import Trial
