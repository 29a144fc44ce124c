"""Run a language model token by token.

A `decoder` knows its inputs and its other parts, and a `vocabulary` turns the `prompt` into tokens.
A `session` feeds it step after step. The `driver` makes a `choice` from each step's logits, and
gives the `result`; `parting` takes a second model through the same tokens.
"""

from workbench.generation.choice import Chooser
from workbench.generation.driver import generate
from workbench.generation.parting import Parting
from workbench.generation.result import Generation
