import pytest

from support import read_csv, refusal

TEXT = 'a,b\n1,"two\nlines"\n2\n3,x\n4,y,z\n5,"st"ray\n6,w\n7,v\nabc,u\n8,t\n'


@pytest.mark.parametrize("shards", [1, 5])
def test_the_first_bad_row_stops_the_run(convert, shards):
    message = refusal(convert, TEXT, shards=shards, workers=2)
    assert "data.csv, line 4: 2 cells expected and 1 found" in message and "data.max_bad_rows" in message


@pytest.mark.parametrize("shards", [1, 5])
def test_allowed_bad_rows_go_to_the_rejects_file(convert, shards):
    done = convert(TEXT, max_bad_rows=4, shards=shards, chunk_bytes=9)
    assert done.column("a") == [1, 3, 6, 7, 8]
    assert (done.report["rows"], done.report["rejected_rows"]) == (5, 4)
    assert [(row["line"], row["reason"], row["text"]) for row in read_csv(done.report["paths"]["rejects"])] == [
        ("4", "2 cells expected and 1 found", "2"),
        ("6", "2 cells expected and 3 found", "4,y,z"),
        ("7", "a quoted cell has a stray quote in it", '5,"st"ray'),
        ("10", "in column 'a', 'abc' is not an integer", "abc,u"),
    ]
    assert "warning: Rejected 4 bad rows" in done.notes


@pytest.mark.parametrize("shards", [1, 5])
def test_one_more_than_allowed_stops_the_run(convert, shards):
    assert "data.max_bad_rows allows" in refusal(convert, TEXT, max_bad_rows=3, shards=shards)


def test_a_last_row_that_was_cut_short_is_no_footer(convert):
    assert "line 4: 3 cells expected and 1 found" in refusal(convert, "kind,x,y\nGentoo,1,2\nAdelie,3,4\nChins")


@pytest.mark.parametrize("following", ["3,z\n", '3,z\n4,"q"\n', "3,z\n" * 5_000_000], ids=["end", "quote", "20 MB"])
def test_an_unclosed_quote_is_never_a_mere_bad_row(convert, following):
    assert "line 3: a quote never closes" in refusal(convert, 'a,b\n1,x\n2,"open\n' + following, max_bad_rows=10)


def test_a_long_cell_within_the_limit_is_read(convert):
    cell = "line\n" * 1_000_000
    assert convert(f'a,b\n1,"{cell}"\n2,x\n', shards=4).column("b") == [cell, "x"]


def test_the_limits_are_stated(convert):
    assert "line 3: the row is longer than 16 MiB" in refusal(convert, "a,b\n1,x\n2," + "x" * 17_000_000 + "\n3,x\n")
    assert "over 100,000 columns" in refusal(convert, "1," * 100_001 + "1\n")
