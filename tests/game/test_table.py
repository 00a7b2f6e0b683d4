"""Client tables as people save them: the right values, or a message that points at the cell."""

import pytest

from federation.errors import UserError
from game.population import MAX_CLIENTS
from server_app.table import INCENTIVE_COLUMNS, PLAN_COLUMNS, read_table

HEADER = "client,damage,defense_cost,attack_cost\n"
CLEAN = HEADER + 'NA,1500.5,2,3\n007,4,0.25,6\n"Malmö, west",7,8,0\n'


@pytest.fixture
def read(tmp_path):
    def save_and_read(content, columns=PLAN_COLUMNS, **options):
        path = tmp_path / "clients.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, columns, **options)

    return save_and_read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("ö", "o\u0308"),
        CLEAN.replace("1500.5", '"$1,500.50"'),
        CLEAN.replace("1500.5", "1.5005E+03"),
        CLEAN.replace("007,", HEADER + ",,,\n007,"),
        "sep=;\nclient;damage;defense_cost;attack_cost\n"
        "NA;1.500,5;2;3\n007;4;0,25;6\nMalmö, west;7;8;0",
        "client\tdamage\tdefense_cost\tattack_cost\n"
        "007\t4 €\t0,250\t6\nMalmö, west\t7\t8\t-0\nNA\t1\u202f500,5 €\t2,000\t3\n",
        "Risks; by client,,\n\n,Attack Cost (EUR),Notes,Client,Defence-cost,DAMAGE,\n"
        ', 3, "two\nlines", NA, 2, 1500.5,\n,6,,007 ,.25,+4\n,0,,"Malmö, west" ,8,7.\n',
    ],
)
def test_one_table_saved_in_many_ways(read, content):
    table = read(content)
    assert table.names == ("007", "Malmö, west", "NA")
    assert {name: column.tolist() for name, column in table.columns.items()} == {
        "damage": [4, 7, 1500.5],
        "defense_cost": [0.25, 8, 2],
        "attack_cost": [6, 0, 3],
    }
    assert table.nodes is None


@pytest.mark.parametrize(
    ("row", "damage"),
    [
        ('a,"1,234",1.5,1', 1234),
        ("a;1,234;1,5;1", 1.234),
        ("a;1.234;1,5;1", 1234),
        ("a,1.234,1,1", 1.234),
    ],
)
def test_the_other_numbers_settle_a_separator(read, row, damage):
    header = HEADER.replace(",", ";") if ";" in row else HEADER
    assert read(header + row).columns["damage"].tolist() == [damage]


def test_nodes_and_optional_columns_follow_the_names(read):
    table = read(
        "client,damage,node,weight\nb,1,n1,5\na,2,n2,6", ["damage"], optional=INCENTIVE_COLUMNS
    )
    assert table.nodes == ("n2", "n1")
    assert {name: c.tolist() for name, c in table.columns.items()} == {
        "damage": [2, 1],
        "weight": [6, 5],
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "007,1,1,1", "Row 5, column 'client': '007' is also the name in row 3"),
        (CLEAN + "\nx,1,,1", "Row 6, column 'defense_cost': The cell is empty"),
        (CLEAN + "x,1,1", "Row 5, column 'attack_cost': The cell is empty"),
        (CLEAN + ",1,1,1", "Row 5, column 'client': The cell is empty"),
        (CLEAN + "x,-1,1,1", "Row 5, column 'damage': '-1' is negative"),
        (CLEAN + "x,nan,1,1", "Row 5, column 'damage': 'nan' is not a finite number"),
        (CLEAN + "x,1,inf,1", "Row 5, column 'defense_cost': 'inf' is not a finite number"),
        (CLEAN + "x,1e999,1,1", "Row 5, column 'damage': '1e999' is outside"),
        (CLEAN + "x,1_0,1,1", "'1_0' is not a finite number"),
        (CLEAN + "x,1,5,1,1", "Row 5 has 5 cells, but the header has 4"),
        (CLEAN + "Total,1,1,1", "looks like a row of totals"),
        (CLEAN + "\x1b[2Jx,1,1,1", "control character"),
        (HEADER + "a,$1,1,1\nb,€1,1,1", "Row 3, column 'damage': '€1' is in another currency"),
        (HEADER + 'a,"1,234",1,1', "could mean 1234 or 1.234"),
        (HEADER.replace(",", ";") + "a;1.234;1;1", "could mean 1234 or 1.234"),
        (HEADER + 'a,"1,234",1.5,"2,5"', "could mean 1234 or 1.234"),
        (HEADER.replace("\n", ",notes\n") + 'a,1,1,1,"oops\nb,1,1,1,\n', "Row 2 opens a quote"),
        (CLEAN.replace("damage", "damages"), "row 1 has no column 'damage'. Rename 'damages'"),
        (CLEAN.replace("attack_cost", "attack_cost,Damage"), "'damage' twice"),
        (HEADER, "No clients"),
        ("", "The file is empty"),
        (CLEAN.encode("cp1252"), "Save the table as 'CSV UTF-8'"),
    ],
)
def test_a_bad_table_is_refused_with_its_place(read, content, message):
    with pytest.raises(UserError, match=r"clients\.csv: ") as refusal:
        read(content)
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("row", "column"),
    [("a,0,1,1,2", "weight"), ("a,1,0,1,2", "cost_rate"), ("a,1,1,3,2", "max_effort")],
)
def test_impossible_efforts_are_refused(read, row, column):
    with pytest.raises(UserError, match=f"Row 2, column '{column}'"):
        read("client,weight,cost_rate,min_effort,max_effort\n" + row, INCENTIVE_COLUMNS)


def test_the_limit_on_clients(read):
    full = HEADER + "".join(f"c{i},1,1,1\n" for i in range(MAX_CLIENTS))
    assert len(read(full).names) == 10_000
    with pytest.raises(UserError, match="More than 10,000 clients"):
        read(full + "extra,1,1,1")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UserError, match=r"nothing\.csv: No such file"):
        read_table(tmp_path / "nothing.csv", PLAN_COLUMNS)
