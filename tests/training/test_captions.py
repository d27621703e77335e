from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remove_diffusers import InputError
from remove_diffusers.training.captions import read_metadata

CAPTIONS = {"a.mp4": 'She turns, says "olé"; bows', "sub/b.mp4": "He walks"}
CSV = 'file_name,text\na.mp4,"She turns, says ""olé""; bows"\nsub/b.mp4,He walks\n'
JSONL = (
    '{"file_name": "a.mp4", "text": "She turns, says \\"olé\\"; bows"}\n'
    '{"file_name": "sub/b.mp4", "prompt": "He walks", "fps": 3}\n'
)


def read(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_metadata(folder / name)


@pytest.mark.parametrize(
    "content",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        "sep=;\n" + CSV.replace("_name,", "_name;").replace("mp4,", "mp4;"),
        CSV.replace("_name,", "_name\t").replace("mp4,", "mp4\t"),
        "My clips,\n\n" + CSV.replace("\n", ",,\n") + ",,,\n",
        CSV.replace("file_name,text", '"File Name", Caption'),
        CSV.replace("sub/b", ".\\sub\\b").replace("He walks", '" He\r\n\xa0walks"'),
        CSV.replace("é", "e\u0301"),
    ],
)
def test_csv_as_people_save_it(tmp_path, content):
    assert read(tmp_path, "metadata.csv", content) == CAPTIONS


def test_jsonl_from_windows(tmp_path):
    assert read(tmp_path, "metadata.jsonl", "\ufeff" + JSONL.replace("\n", "\r\n\r\n")) == CAPTIONS


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("metadata.csv", CSV.encode("cp1252"), "not UTF-8"),
        ("metadata.csv", CSV.encode("utf-16"), "not UTF-8"),
        ("metadata.csv", "file_name,text\n".encode("utf-16-le"), "UTF-16"),
        ("metadata.csv", CSV.replace("He walks", "He walks, slowly"), "line 3 has more cells"),
        ("metadata.csv", CSV.replace("He walks", '"He walks'), "line 3 is not CSV"),
        ("metadata.csv", CSV + "a.mp4,She sits\n", "second caption"),
        ("metadata.csv", CSV.replace("file_name", "video"), "no header"),
        ("metadata.csv", CSV.replace("text", "text,caption"), "exactly one column"),
        ("metadata.jsonl", JSONL[:-5], "line 2 is not JSON"),
        ("metadata.jsonl", r'{"file_name": "a.mp4", "text": "\ud83d"}', "cut emoji"),
        ("metadata.jsonl", '{"file_name": "a.mp4", "text": ["a"]}', "where text is needed"),
    ],
)
def test_doubtful_files_name_the_cause(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, name, content)


@given(
    st.sampled_from([("m.csv", CSV), ("m.jsonl", JSONL)]), st.integers(0, 99), st.text(max_size=4)
)
def test_damaged_files_give_text_or_a_message(tmp_path_factory, file, at, junk):
    name, text = file
    with suppress(InputError):
        captions = read(tmp_path_factory.getbasetemp(), name, text[:at] + junk + text[at + 2 :])
        assert all(isinstance(each, str) for pair in captions.items() for each in pair)
