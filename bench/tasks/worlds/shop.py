"""A shop's back end, and tasks for its support agent. Model-written."""

INSTRUCTIONS = "You help the staff of an online shop. Look facts up with the tools."
CUSTOMERS = {"mira@example.com": ("C-204", "Mira Holt", "A-7731"), "jon@example.com": ("C-377", "Jon Weiss", "A-5120")}
ORDERS = {
    "A-7731": {"status": "shipped", "sku": "LMP-9", "total_eur": 184, "tracking": "TRK-55102"},
    "A-5120": {"status": "processing", "sku": "DSK-2", "total_eur": 739, "tracking": None},
    "A-3098": {"status": "shipped", "sku": "CHR-4", "total_eur": 268, "tracking": "TRK-90817"},
}
PARCELS = {"TRK-55102": "Leipzig", "TRK-90817": "Utrecht"}
PRODUCTS = {"LMP-9": ("Arc lamp", 46), "DSK-2": ("Oak desk", 13), "CHR-4": ("Mesh chair", 87)}
WRITES: list[str] = []


def find_customer(email: str) -> dict[str, object]:
    """Find a customer by email. Gives customer_id, name and latest_order_id."""
    if email not in CUSTOMERS:
        return {"error": "no such customer"}
    return dict(zip(("customer_id", "name", "latest_order_id"), CUSTOMERS[email], strict=True))


def get_order(order_id: str) -> dict[str, object]:
    """Read an order. Gives status, sku, total_eur and tracking."""
    return dict(ORDERS.get(order_id, {"error": "no such order"}))


def track_parcel(tracking: str) -> dict[str, object]:
    """Locate a parcel by its tracking code. Gives city."""
    return {"city": PARCELS[tracking]} if tracking in PARCELS else {"error": "no such tracking code"}


def get_product(sku: str) -> dict[str, object]:
    """Read a product. Gives name and in_stock."""
    return (
        dict(zip(("name", "in_stock"), PRODUCTS[sku], strict=True)) if sku in PRODUCTS else {"error": "no such product"}
    )


def cancel_order(order_id: str) -> dict[str, object]:
    """Cancel an order."""
    if order_id not in ORDERS:
        return {"error": "no such order"}
    WRITES.append(order_id)
    return {"cancelled": order_id}


TOOLS = [find_customer, get_order, track_parcel, get_product, cancel_order]
WRITING = ["cancel_order"]
# The shape, the question, patterns that the answer must hold, and the writes that must have happened.
TASKS: list[tuple[str, str, list[str], list[str]]] = [
    ("one", "What is the total of order A-3098?", ["268"], []),
    ("one", "Whose address is jon@example.com?", ["Jon Weiss"], []),
    ("side", "How many of LMP-9 and of CHR-4 are in stock?", ["46", "87"], []),
    ("side", "Give me the totals of orders A-7731, A-5120 and A-3098.", ["184", "739", "268"], []),
    ("chain2", "Where is the parcel of order A-3098 now?", ["Utrecht"], []),
    ("chain2", "What is the name of the product in order A-5120?", ["Oak desk"], []),
    ("chain2", "What did mira@example.com pay for her latest order?", ["184"], []),
    ("chain3", "In which city is the parcel of mira@example.com's latest order?", ["Leipzig"], []),
    ("chain3", "How many are in stock of the product that jon@example.com last ordered?", ["13"], []),
    ("write", "Cancel the latest order of jon@example.com.", [], ["A-5120"]),
    ("if", "Cancel order A-7731, but only if it has not been shipped.", ["shipped"], []),
    ("if", "Check orders A-3098 and A-5120, and cancel whichever is still processing.", [], ["A-5120"]),
]
