"""What a caller gives, as sizes (`dims`) or arrays (`feeds`), checked or made up (`samples`)."""

from workbench.runtime.inputs.dims import dim_name, input_dims, input_shapes, is_static
from workbench.runtime.inputs.feeds import Inputs, by_name, check_feeds, checked_seed, shapes_of
from workbench.runtime.inputs.heads import cache_dims, free_dims
from workbench.runtime.inputs.samples import sample_inputs, sample_shapes
from workbench.runtime.inputs.streams import count_feeds, hold_feeds, is_stream, read_feeds
from workbench.runtime.inputs.files import feeds_in
