"""A freight forwarder's operations desk, and tasks for its assistant. Model-written."""

INSTRUCTIONS = "You assist the operations desk of a freight forwarder. The tools hold the company's records."
INVOICES = {60418: ("Brandvold Timber", "FW2291"), 60533: ("Okafor Textiles", "FW8046"), 60972: ("Tessaro", "FW5713")}
CONSIGNMENTS = {
    "FW2291": (12640, "cleared", "KQRU481"),
    "FW8046": (7385, "held", "ZBTU926"),
    "FW5713": (18920, "cleared", "HDLU357"),
    "FW3468": (4175, "held", "PXNU604"),
}
CONTAINERS = {
    "KQRU481": (40, "V31E"),
    "ZBTU926": (20, "V58W"),
    "HDLU357": (45, "V74N"),
    "PXNU604": (20, "V31E"),
}
VOYAGES = {"V31E": ("Silver Petrel", "Busan"), "V58W": ("Coral Meridian", "Halifax"), "V74N": ("Astrid Bay", "Durban")}
RATES = {"busan": 2340, "halifax": 1875, "durban": 3160, "santos": 2795}
WRITES: list[str] = []


def invoice_details(invoice_number: int) -> dict[str, object]:
    """Returns the client an invoice was sent to (billed_to) and the consignment it covers (consignment_ref)."""
    if invoice_number not in INVOICES:
        return {"error": "invoice number not on file"}
    return dict(zip(("billed_to", "consignment_ref"), INVOICES[invoice_number], strict=True))


def consignment_record(consignment_ref: str) -> dict[str, object]:
    """Returns a consignment's weight (weight_kg), its state at customs (customs) and its container (container_no)."""
    if consignment_ref not in CONSIGNMENTS:
        return {"error": "consignment reference not on file"}
    return dict(zip(("weight_kg", "customs", "container_no"), CONSIGNMENTS[consignment_ref], strict=True))


def container_card(container_no: str) -> dict[str, object]:
    """Returns a container's length (length_ft) and the voyage it is loaded on (voyage_code)."""
    if container_no not in CONTAINERS:
        return {"error": "container number not on file"}
    return dict(zip(("length_ft", "voyage_code"), CONTAINERS[container_no], strict=True))


def sailing_schedule(voyage_code: str) -> dict[str, object]:
    """Returns the ship that sails a voyage (vessel) and the port it is bound for (destination)."""
    if voyage_code not in VOYAGES:
        return {"error": "voyage code not on file"}
    return dict(zip(("vessel", "destination"), VOYAGES[voyage_code], strict=True))


def freight_rate(port: str) -> dict[str, object]:
    """Returns the price in US dollars of sending one container to the named port (rate_usd)."""
    if port.lower() not in RATES:
        return {"error": "port not on file"}
    return {"rate_usd": RATES[port.lower()]}


def book_inspection(consignment_ref: str) -> dict[str, object]:
    """Books a surveyor to inspect a consignment."""
    if consignment_ref not in CONSIGNMENTS:
        return {"error": "consignment reference not on file"}
    WRITES.append(consignment_ref)
    return {"inspection_booked": consignment_ref}


def number(value: int) -> str:
    """A pattern for a whole number, with or without thousands separators, and with or without a unit joined to it."""
    digits = f"{value:,}".replace(",", r"(?:[,.'\u2019\s]|\{,\}|\\,)?")
    return rf"(?:USD)?{digits}(?:kgs?|USD)?"


TOOLS = [invoice_details, consignment_record, container_card, sailing_schedule, freight_rate, book_inspection]
WRITING = ["book_inspection"]
# The shape, the question, patterns that the answer must hold, and the writes that must have happened.
TASKS: list[tuple[str, str, list[str], list[str]]] = [
    ("one", "How heavy is consignment FW5713, in kilograms?", [number(18920)], []),
    ("one", "Remind me which client we sent invoice 60533 to.", [r"Okafor\s+Textiles"], []),
    ("side", "A client wants our container rates to Santos and to Halifax.", [number(2795), number(1875)], []),
    ("side", "List the destination ports for voyages V74N, V31E and V58W.", ["Durban", "Busan", "Halifax"], []),
    ("chain2", "Which ship is carrying container ZBTU926?", [r"Coral\s+Meridian"], []),
    ("chain2", "I need the weight in kilograms of the consignment billed on invoice 60418.", [number(12640)], []),
    ("chain2", "Consignment FW5713 travels in a container. How many feet long is it?", ["45(?:ft)?"], []),
    ("chain3", "Tell me the name of the vessel that consignment FW3468 is aboard.", [r"Silver\s+Petrel"], []),
    ("chain3", "On which voyage is the consignment from invoice 60972 loaded? Its code will do.", ["V74N"], []),
    ("write", "Please book an inspection for the consignment that invoice 60533 covers.", [], ["FW8046"]),
    (
        "if",
        "If customs is holding consignment FW2291, book an inspection for it. Otherwise tell me its customs state.",
        ["cleared"],
        [],
    ),
    ("if", "One of consignments FW5713 and FW3468 is held at customs. Have only that one inspected.", [], ["FW3468"]),
]
