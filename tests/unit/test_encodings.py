"""Files that are not UTF-8."""

import gzip

import pytest

from rowmill.components.tables import encodings
from support import refusal

PLACES = {
    "cp1250": ["město", "Plzeň", "České Budějovice", "Ústí nad Labem"],
    "cp1251": ["город", "Москва", "Казань"],
    "cp1252": ["ville", "São Paulo", "Málaga", "Genève"],
    "shift_jis": ["都市", "東京", "大阪", "名古屋"],
    "gbk": ["城市", "北京", "上海", "广州"],
    "cp949": ["도시", "서울", "부산", "대구"],
}


@pytest.mark.parametrize("packed", [bytes, gzip.compress])
@pytest.mark.parametrize("encoding", PLACES)
def test_a_small_table_converts_with_no_setting_and_the_guess_is_printed(convert, encoding, packed):
    name, *places = PLACES[encoding]
    done = convert(
        packed((f"{name},n\n" + "".join(f"{place},{at}\n" for at, place in enumerate(places))).encode(encoding))
    )
    assert done.column(name) == places and "(a guess, which data.encoding overrules)" in done.notes


def test_latin_1_with_a_few_garbled_names_is_read(convert):
    latin_1 = "José,1\nMüller,2\nFrançois,3\nGenève,4\n".encode("latin-1")
    done = convert(b"name,n\n" + 5 * latin_1 + "Ávila Íñigo,5\n".encode())
    assert done.column("name")[:4] == ["José", "Müller", "François", "Genève"] and len(done.rows) == 21


def test_the_setting_overrules_the_guess(convert):
    done = convert("price,n\n£ a,1\n".encode("cp1252"), encoding="cp1252")
    assert done.column("price") == ["£ a"] and "a guess" not in done.notes
    assert "line 3: the text is not cp1252" in refusal(convert, b"a,b\nx,1\n\x81,2\n", encoding="cp1252")


@pytest.mark.parametrize("padding", ["\0", "\0" * 9])
def test_nuls_do_not_make_utf_8_another_encoding(convert, padding):
    done = convert(f"name,n\nJosé,1{padding}\nZoë,2\n".encode())
    assert done.column("name") == ["José", "Zoë"]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_wide_text_is_read(convert, encoding):
    assert convert("都市,count\n東京,1\n大阪,2\n".encode(encoding)).column("都市") == ["東京", "大阪"]


def test_a_lone_pound_sign_or_tilde_is_windows_1252(convert):
    prices = "item,price\n" + "".join(f"tea,£{pounds}.50\n" for pounds in range(1, 21))
    assert convert(prices.encode("cp1252"), columns={"price": "text"}).column("price")[0] == "£1.50"
    assert convert("country,n\nEspaña,1\nFrance,2\nItalia,3\n".encode("cp1252")).column("country")[0] == "España"


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_with_only_ascii_and_no_byte_order_mark_is_read(convert, encoding):
    assert convert("city,n\nParis,1\nRome,2\n".encode(encoding)).column("city") == ["Paris", "Rome"]


@pytest.mark.parametrize("padding", ["\0", "\0" * 20])
def test_ascii_that_is_padded_with_nuls_is_read(convert, padding):
    done = convert(f"name,n\nAnn,1{padding}\nBob,2{padding}\n")
    assert done.column("n") == [1, 2] and "utf-8" in done.notes


def test_east_asian_text_that_is_partly_utf_8_by_chance_is_read(convert):
    cells = ["女", "男", "北京", "上海", "广州"]  # In GBK, the first is also the UTF-8 for Ů.
    assert convert(("名称,n\n" + "".join(f"{cell},1\n" for cell in cells)).encode("gbk")).column("名称") == cells


DAMAGED_CELLS = [b"Jos\xe9", b"Jos\xc3", b"\xe6\x9dx", b"x\x9f\x90\xa7", b"Jos\x00\xa9"]


@pytest.mark.parametrize("damaged", DAMAGED_CELLS)
@pytest.mark.parametrize("line", [2, 1000, 30_001])
@pytest.mark.parametrize("others", ["one", "many"])
def test_utf_8_with_one_damaged_byte_is_refused_at_that_line(convert, others, line, damaged):
    """With many other characters, the last line is beyond the sample that chardet gets."""
    cells = [{"one": "Smith", "many": "Müller 東京"}[others].encode()] * 30_000
    cells[500] = "Zoë".encode()
    cells[line - 2] = damaged
    content = b"name,n\n" + b"".join(cell + b",1\n" for cell in cells)
    assert f"line {line:,}: the text is not UTF-8" in refusal(convert, content)


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
def test_a_damaged_byte_after_a_byte_order_mark_is_refused(convert, line_end):
    content = line_end.join([b"\xef\xbb\xbfname,n", b"Ann,1", b"Jos\xe9,2", b""])
    assert "line 3: the text is not UTF-8" in refusal(convert, content)


@pytest.mark.parametrize(("encoding", "stated"), [("utf-8", None), ("utf-8", "utf-8"), ("cp1252", "cp1252")])
def test_damaged_rows_can_be_rejected_and_a_damaged_header_is_refused(convert, encoding, stated):
    content = "name,n\nZoë,1\n".encode(encoding) + b"Jos\x81,2\nAnn,3\n\x8d,4\n"
    assert convert(content, encoding=stated, max_bad_rows=2).column("name") == ["Zoë", "Ann"]
    message = refusal(convert, b"\x81" + content, encoding=stated, max_bad_rows=2)
    assert f"line 1: the header is not {encoding}" in message


def test_utf_16_that_is_stated_needs_its_byte_order_mark(convert):
    assert "is not utf-16: " in refusal(convert, "city,n\nRome,2\n".encode("utf-16-le"), encoding="utf-16")


def test_damaged_utf_16_is_refused_at_its_line(convert):
    content = "city,n\r\n上海,1\r\n".encode("utf-16") + b"\x00\xdc" + ",2\r\n".encode("utf-16-le")
    assert "line 3: the text is not UTF-16" in refusal(convert, content, encoding="utf-16")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_the_first_characters_beyond_ascii_may_come_late(convert, monkeypatch, encoding):
    monkeypatch.setattr(encodings, "_TASK_BYTES", 100_000)
    done = convert(("city,n\n" + "Paris,1\n" * 60_000 + "Málaga,2\n").encode(encoding))
    assert done.rows[-1] == {"city": "Málaga", "n": 2}
