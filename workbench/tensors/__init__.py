"""From arrays, wherever they live, to figures: statistics, planes to draw, and differences."""

from workbench.tensors.difference import Difference, distance, magnitude, measure, subtract
from workbench.tensors.pooling import PooledError
from workbench.tensors.statistics import Histogram, Statistics, as_real, histogram, is_numeric
from workbench.tensors.statistics import pieces, summarize
