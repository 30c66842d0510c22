"""Shorthands that the tests of channel files share."""

import pytest

from popa_tf.errors import PopaError, format_error
from popa_tf.readers import ReadRequest, open_channel_file


def open_file(path, *arguments, **options):
    """Open `path` with the fields of a `ReadRequest`, which start with axes, unit, variable and cells."""
    return open_channel_file(path, ReadRequest(*arguments, **options))


def get_read_error(path, *arguments, **options):
    """Return the command's wording of the error from opening `path` and reading all its gains."""
    with pytest.raises(PopaError) as error:
        open_file(path, *arguments, **options).validate_gains()
    return format_error(error.value)
