"""Renders the night's invoices."""

from billing.invoice import Order, render

ORDERS = [
    Order("DE", "retail", [("books", 1200), ("tools", 4500)]),
    Order("FR", "charity", [("tools", 900)]),
    Order("DE", "export", [("tools", 30000)]),
    Order("DE", "wholesale", [("tools", 80000)]),
    Order("FR", "retail", [("food", 700)]),
    Order("DE", "retail", [("food", 650), ("books", 2000)]),
]

if __name__ == "__main__":
    for order in ORDERS:
        print(render(order))
