"""Reading in chunks, from files and from pipes that are still open."""

import gzip
import subprocess
import sys

import pytest

from svmcli.errors import SvmError
from svmcli.files import streams
from svmcli.files.options import Hints
from svmcli.files.reading import read_chunks

ECHO = """
import sys
from svmcli.files.options import Hints
from svmcli.files.reading import read_chunks
for table in read_chunks("-", hints=Hints(formats={"x": {"kind": "number"}})):
    print(table.frame["x"].tolist(), flush=True)
print(list({"scipy", "sklearn", "ruamel", "charset_normalizer"} & set(sys.modules)))
"""


def test_rows_come_out_while_the_pipe_is_open_and_nothing_heavy_is_imported():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", ECHO], **pipes) as process:
        for sent, received in [("x,y\n1,a\n2", "[1.0]\n"), ('5,a\n3,"b\n', "[25.0]\n")]:
            process.stdin.write(sent)
            process.stdin.flush()
            assert process.stdout.readline() == received
        assert process.communicate('c"\n')[0] == "[3.0]\n[]\n"


def test_rows_and_lines_count_from_the_start_of_the_file(save):
    path = save(gzip.compress(("Title\nx,y\n" + '1,"a\nb"\n\n' * 100 + "oops,c\n").encode()))
    rows = []
    with pytest.raises(SvmError, match="line 303, column x: 'oops'"):
        for table in read_chunks(
            path, hints=Hints(formats={"x": {"kind": "number"}}), chunk_bytes=64
        ):
            rows += table.rows.tolist()
    assert rows == list(range(len(rows)))
    assert len(rows) > 90


def test_libsvm_in_chunks(save):
    chunks = list(read_chunks(save("1 1:1\n" * 9 + "2 4:5\n"), hints=Hints(["4"]), chunk_bytes=16))
    assert {chunk.sparse.shape[1] for chunk in chunks} == {4}
    assert chunks[-1].where(len(chunks[-1]) - 1).endswith("line 10")


def test_an_open_quote_cannot_take_all_the_memory(save, monkeypatch):
    monkeypatch.setattr(streams, "MAX_ROW_BYTES", 1000)
    with pytest.raises(SvmError, match="line 202: a row passes the limit"):
        list(read_chunks(save("x,y\n" + "1,a\n" * 200 + '1,"a\n' + "1,a\n" * 900), chunk_bytes=500))
