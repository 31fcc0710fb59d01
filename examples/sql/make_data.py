"""Writes a made-up shop's database and questions about it, beside this file or in a given folder.

Held-out questions have other wordings, products, brands and cities than the training ones.
"""

import itertools
import json
import random
import sqlite3
import sys
from pathlib import Path

COLOURS = "red blue green black white grey pink brown yellow orange purple silver".split()
MATERIALS = "oak steel glass cotton wool paper stone copper pine clay".split()
THINGS = "lamp chair table bowl vase rug shelf mirror clock basket stool tray box mug desk".split()
BRANDS = [
    start + end
    for start in "Sun Moon Star Sea Sky Rock Wood Iron".split()
    for end in "field gate ford wick ridge".split()
]
CITIES = """Oslo Lima Cairo Rome Paris Berlin Madrid Dublin Vienna Prague Lisbon Athens Tokyo Seoul
Delhi Sydney Toronto Boston Denver Austin Chicago Munich Milan Warsaw Zurich Geneva Nairobi Lagos
Manila Bangkok""".split()

# The column that a question names a value of, what answers it, and its wordings. The last wording
# is held out.
KINDS = [
    ("name", "price", "What is the price of the {}?|How much is the {}?|What does the {} cost?"),
    ("name", "stock", "What is the stock of the {}?|Stock of the {}?|Tell me the {}'s stock."),
    (
        "name",
        "weight",
        "What is the weight of the {}?|How heavy is the {}?|What does the {} weigh?",
    ),
]
for column, place in [("brand", "of the brand {}"), ("city", "in the city {}")]:
    count = "How many products are there _?|Count the products _.|Give the number of products _."
    KINDS.append((column, "COUNT(*)", count.replace("_", place)))
    for function, word in [("MAX", "highest"), ("MIN", "lowest"), ("SUM", "total")]:
        for value in ["price", "weight", "stock"]:
            asked = f"the {word} {value} {place}"
            KINDS.append(
                (
                    column,
                    f"{function}({value})",
                    f"What is {asked}?|Find {asked}.|I need to know {asked}.",
                )
            )


def make_database(path: Path, rng: random.Random) -> sqlite3.Connection:
    path.unlink(missing_ok=True)
    db = sqlite3.connect(path)
    db.execute("CREATE TABLE products (name, brand, city, price, weight, stock)")
    # Uneven shares, so that no count can be guessed.
    brand_shares = [rng.uniform(1, 9) for _ in BRANDS]
    city_shares = [rng.uniform(1, 9) for _ in CITIES]
    for words in itertools.product(COLOURS, MATERIALS, THINGS):
        brand, city = rng.choices(BRANDS, brand_shares)[0], rng.choices(CITIES, city_shares)[0]
        numbers = [round(rng.lognormvariate(6, 0.5)) for _ in range(3)]
        db.execute(
            "INSERT INTO products VALUES (?, ?, ?, ?, ?, ?)",
            (" ".join(words), brand, city, *numbers),
        )
    db.commit()
    return db


def write_questions(db: sqlite3.Connection, path: Path, count: int, held_out: bool) -> None:
    rng = random.Random(held_out)
    with path.open("w") as file:
        for column, selected, wordings in itertools.islice(itertools.cycle(KINDS), count):
            values = [row[0] for row in db.execute(f"SELECT DISTINCT {column} FROM products")]
            value = rng.choice([v for i, v in enumerate(values) if (i % 3 == 0) == held_out])
            query = f"SELECT {selected} FROM products WHERE {column} = ?"
            (answer,) = db.execute(query, (value,)).fetchone()
            *usual, unusual = wordings.split("|")
            chosen = [unusual] if held_out else usual
            row = {"question": rng.choice(chosen).format(value), "answer": answer}
            print(json.dumps(row), file=file)


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent
    shop = make_database(folder / "shop.db", random.Random(1))
    write_questions(shop, folder / "train.jsonl", 1150, held_out=False)
    write_questions(shop, folder / "test.jsonl", 200, held_out=True)
