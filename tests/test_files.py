import os

import pytest

from wattshed.protocol.errors import InputError
from wattshed.protocol.files import Record, write_output, write_whole


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "file"
    write_whole(path, b"old")
    with pytest.raises(TypeError):
        write_whole(path, "not bytes")
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"old", [path])


def test_output_goes_through_a_link_or_a_pipe_without_replacing_it(tmp_path):
    link, target, pipe = (tmp_path / name for name in ("link", "target", "pipe"))
    link.symlink_to(target)
    write_output(link, b"rows")
    assert (link.is_symlink(), target.read_bytes()) == (True, b"rows")

    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_output(pipe, b"rows")
        assert reader.read() == b"rows"


@pytest.mark.parametrize("content", ['{"format": 2}', '{"form'])
def test_a_record_from_a_newer_version_or_cut_short_is_named(tmp_path, content):
    (tmp_path / "record.json").write_text(content)
    with pytest.raises(InputError, match=r"record\.json is damaged or from a newer"):
        Record.load(tmp_path / "record.json")
