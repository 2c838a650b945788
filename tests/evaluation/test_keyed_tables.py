"""Files of classes and of labels, as people save them."""

import pytest

from w2v.cli import main
from w2v.errors import FormatError
from w2v.evaluation.classes import Classes
from w2v.evaluation.labels import read_labels

NODES = [(17, "red"), (4, "blue"), (9, "red"), (23, "blue")]
TITLES = {"17": "Up; Down", "4": "Amélie, Part\nTwo"}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "table.csv"


def groups(classes):
    return sorted(
        sorted(key for key, has in zip(classes.keys, column, strict=True) if has)
        for column in classes.members.T
    )


@pytest.mark.parametrize(
    ("top", "line"),
    [
        (",node,class\n", "{0},{1},{2}"),
        ("Unnamed: 0,who,team\n", "{0},{1},{2}"),
        ("index,who,team\n", "{0},{1},{2}"),
        ("id,movie,genre\n", "{1},film {0},{2}|all"),
        ("node,class\n5,NA\n6,NA\n", "{1},\"['{2}']\""),
        (",class\n", "{1},{2}"),
        (",class,split\n", "{1},{2},s{3}"),
        ("class,node\n", "{2},{1}"),
        ("node,class,source\n", "{1},{2},web"),
        ("who,class,split\n", "{1},{2},s{3}"),
        ("", "{1} {2} web"),
        ("Node classes\nnode;class\n", "{1};{2}"),
        ("Node classes\n", "{1}\t{2}"),
        ("node,class\n", "{1}.0,{2}"),
    ],
)
def test_classes_are_keyed_by_their_nodes(top, line, file):
    file.write_text(top + "".join(line.format(row, *node, row // 2) + "\n" for row, node in enumerate(NODES)))
    assert groups(Classes.read(file)) == [["17", "9"], ["23", "4"]]


@pytest.mark.parametrize("top", ["", "node class\n"])
def test_a_key_may_have_several_classes(top, file):
    file.write_text(top + "0 1\n1 1 2\n2 2\n3 3 2\n4 3\n")
    assert groups(Classes.read(file)) == [["0", "1"], ["1", "2", "3"], ["3", "4"]]


@pytest.mark.parametrize(
    "content",
    [
        '17,"Up; Down"\n4,"Amélie, Part\nTwo"\n',
        ',id,title\n0,17,"Up; Down"\n1,4,"Amélie, Part\nTwo"\n',
        'Films;;\n;;\nmovieId;year;title\n17;2009;"Up; Down"\n4;2001;"Amélie, Part\r\nTwo"\n',
        'title\titem\nUp; Down\t17\n"Amélie, Part\nTwo"\t4\n',
        '17::Up; Down::Comedy|Drama\n4::"Amélie, Part\nTwo"::Comedy|Romance\n',
        '17|Up; Down|01-Jan-1995||0\n4|"Amélie, Part\nTwo"|01-Jan-1995||1\n',
    ],
)
def test_labels_as_people_save_them(content, file):
    file.write_bytes(content.encode("latin-1"))
    assert read_labels(file, "latin-1") == TITLES


@pytest.mark.parametrize("top", ["id,node,class\n", ""])
def test_keys_that_may_number_the_rows_are_named(top, file):
    file.write_text(top + "".join(f"{row},{node},{name}\n" for row, (node, name) in enumerate(NODES)))
    with pytest.raises(FormatError, match=r"'id' or in 'node'|number its rows"):
        Classes.read(file)


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("id,product,price\n1,Milk,2.5\n2,Bread,1.5\n3,Eggs,3\n", "Milk"),
        ("0,TP53,chr17\n1,BRCA1,chr17\n2,CDK2,chr12\n", "BRCA1"),
        ("1,std::vector\n2,std::map\n", "std::vector"),
        ("1|Firm, The|1993\n2|Mask, The|1994\n", "Firm, The"),
    ],
)
def test_labels_whose_ids_count_up(content, name, file):
    file.write_text(content)
    assert read_labels(file)["1"] == name


def test_a_title_may_begin_with_a_quotation_mark(file):
    file.write_text('1::"Great Shows" Cats (1998)::Musical\n2::Up (2009)::Comedy\n')
    assert read_labels(file) == {"1": '"Great Shows" Cats (1998)', "2": "Up (2009)"}


@pytest.mark.parametrize("option", ["--encoding", "--benchmark-encoding"])
def test_a_query_reads_labels_in_the_given_encoding(option, file, make_model, tmp_path, capsys):
    make_model(["4", "17"], [[1, 0], [1, 1]]).save(tmp_path / "model")
    file.write_bytes("4,Amélie\n".encode("latin-1"))
    with pytest.raises(FormatError, match="--benchmark-encoding"):
        read_labels(file)
    assert main(["similar", str(tmp_path / "model"), "17", "--labels", str(file), option, "latin-1"]) == 0
    assert "4 (Amélie)" in capsys.readouterr().out
