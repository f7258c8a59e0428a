"""Files that are not UTF-8."""

import gzip

import pytest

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
    sound = "José,1\nMüller,2\nFrançois,3\nGenève,4\n".encode("latin-1")
    done = convert(b"name,n\n" + 5 * sound + "Ávila Íñigo,5\n".encode())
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
