"""Open saved results."""


from workbench.bench import files
from workbench.bench.timings import Timings


def load_results(path: files.PathLike, *more_paths: files.PathLike) -> Timings:
    return _load(path)


def _load(path: files.PathLike) -> Timings:
    return Timings.from_dict(files.read_result(path))
