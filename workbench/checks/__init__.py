"""What will go wrong in deployment, found with no data and no reference.

Each file is one kind of check. It looks at a `Subject`, and yields `Finding`s or raises
`Unchecked`. `driver` runs them all into `Findings`.
"""

from workbench.checks.driver import check
from workbench.checks.findings import Findings
