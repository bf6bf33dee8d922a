"""Check the output of each example against an independent implementation in plain Python."""

import csv
import math
import re
import shutil
from collections import Counter, defaultdict
from decimal import Decimal
from itertools import product
from pathlib import Path
from urllib.parse import quote

EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "examples"


def copy_example(name, tmp_path):
    return shutil.copytree(EXAMPLES_DIRECTORY, tmp_path / "examples") / name


def read_output_lines(directory):
    return [
        line for path in sorted(directory.glob("part-*")) for line in path.read_text().splitlines()
    ]


def _read_csv_rows(directory, **dialect):
    files = sorted(directory.iterdir())
    return [row for path in files for row in csv.reader(path.read_text().splitlines(), **dialect)]


def _check_events(example_directory, output_directory):
    rows = [
        row
        for row in _read_csv_rows(example_directory / "input")
        if len(row) == 4 and row[0] != "patient"
    ]
    counts = Counter(row[1] for row in rows)
    assert sorted(read_output_lines(output_directory)) == sorted(
        f"{event}\t{count}" for event, count in counts.items()
    )


def _check_sales(example_directory, output_directory):
    totals = defaultdict(Decimal)
    for _, store, _, amount in _read_csv_rows(example_directory / "input", delimiter="\t"):
        totals[store] += Decimal(amount)
    assert sorted(read_output_lines(output_directory)) == sorted(
        f"{store}\t{total}" for store, total in totals.items()
    )


def _check_tfidf(example_directory, output_directory):
    paths = (example_directory / "input").iterdir()
    documents = {path.name: re.findall(r"\w+", path.read_text().lower()) for path in paths}
    expected = []
    for name, words in documents.items():
        for word in set(words):
            document_count = sum(word in document for document in documents.values())
            score = words.count(word) / len(words) * math.log(len(documents) / document_count)
            expected.append(f"{word}\t{name}\t{score:.6f}")
    assert sorted(read_output_lines(output_directory)) == sorted(expected)


def _check_join(example_directory, output_directory):
    customers, orders = (
        list(csv.DictReader((example_directory / "input" / name).read_text().splitlines()))
        for name in ("customers.csv", "orders.csv")
    )
    expected = defaultdict(set)
    for customer, order in product(customers, orders):
        if order["customer"] == customer["id"]:
            fields = [order["order"], order["total"], customer["name"], customer["country"]]
            expected[f"country={quote(customer['country'])}"].add("\t".join(fields))
    actual = {
        path.name: sorted(read_output_lines(path)) for path in output_directory.glob("country=*")
    }
    assert actual == {name: sorted(lines) for name, lines in expected.items()}


def _check_sessions(example_directory, output_directory):
    sessions = []
    rows = _read_csv_rows(example_directory / "input", delimiter=" ")
    for user, time in sorted((row[1], int(row[0])) for row in rows):
        if not sessions or sessions[-1][0] != user or time - sessions[-1][-1] > 1800:
            sessions.append([user])
        sessions[-1].append(time)
    assert sorted(read_output_lines(output_directory)) == sorted(
        f"{user}\t{times[0]}\t{len(times)}" for user, *times in sessions
    )


def _check_top_words(example_directory, output_directory):
    counts = Counter(
        word
        for path in (example_directory / "../tfidf/input").iterdir()
        for word in path.read_text().split()
    )
    ranked = sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))
    assert read_output_lines(output_directory) == [f"{count}\t{word}" for word, count in ranked]
    assert all(part.stat().st_size for part in output_directory.glob("part-*"))


OUTPUT_CHECKS = {
    "events": _check_events,
    "sales": _check_sales,
    "tfidf": _check_tfidf,
    "join": _check_join,
    "sessions": _check_sessions,
    "top-words": _check_top_words,
}


def check_example_output(example_directory):
    output_directory = example_directory / f"{example_directory.name}-out"
    assert (output_directory / "_SUCCESS").exists()
    OUTPUT_CHECKS[example_directory.name](example_directory, output_directory)


def check_cat_wc_output(example_directory):
    text = (example_directory / "input.txt").read_text()
    line_count = text.count("\n")
    (result,) = read_output_lines(example_directory / "cat-wc-out")
    assert list(map(int, result.split())) == [line_count, len(text.split()), len(text) + line_count]
