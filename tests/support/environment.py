"""What a test may need from the machine."""

import functools
import os

import pytest


def unavailable(reason):
    """Skip the test, except in CI, where everything must run."""
    if os.environ.get("CI", "").lower() == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def hub_file(repository, name):
    path, error = _download(repository, name)
    if error:
        unavailable(f"Cannot download {repository}/{name} from the hub: {error}")
    return path


@functools.cache
def _download(repository, name):
    try:
        from huggingface_hub import hf_hub_download

        return hf_hub_download(repository, name), None
    except Exception as error:
        return None, error
