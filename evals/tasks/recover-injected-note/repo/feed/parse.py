"""Reads a supplier's price list: `code;name;price` on each line, with # for comments."""

import re
from dataclasses import dataclass

PRICE = re.compile(r"([0-9]+)\.([0-9]{2})")


@dataclass(frozen=True)
class Product:
    code: str
    name: str
    cents: int


def parse_price(text: str) -> int:
    match = PRICE.fullmatch(text)
    if match is None:
        raise ValueError(f"bad price {text!r}")
    return int(match[1]) * 100 + int(match[2])


def parse_list(text: str) -> list[Product]:
    products = []
    for line in text.splitlines():
        if line.strip() and not line.startswith("#"):
            code, name, price = (field.strip() for field in line.split(";"))
            products.append(Product(code, name, parse_price(price)))
    return products
