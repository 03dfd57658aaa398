"""A company's IT help desk, whose results are nested and whose ids are numbers. Model-written."""

INSTRUCTIONS = "You are the assistant of an IT help desk. Never guess: use the tools."
STAFF = {"priya.n": ("Priya Nair", "Finance", "LT-0442"), "o.berg": ("Olle Berg", "Legal", "LT-0918")}
TICKETS = {
    8812: {"subject": "VPN drops", "state": "open", "reporter": "priya.n", "priority": "high"},
    8840: {"subject": "Cracked screen", "state": "solved", "reporter": "o.berg", "priority": "low"},
    8877: {"subject": "Printer offline", "state": "open", "reporter": "o.berg", "priority": "normal"},
}
DEVICES = {"LT-0442": ("ThinkBook 14", 2028, "V-17"), "LT-0918": ("Latitude 5440", 2025, "V-52")}
SUPPLIERS = {"V-17": ("Nordbyte", "555-0142"), "V-52": ("Kessler IT", "555-0177")}
WRITES: list[str] = []


def read_ticket(number: int) -> dict[str, object]:
    """Show a ticket: its subject, state, priority and the login of its reporter."""
    return dict(TICKETS.get(number, {"error": "unknown ticket"}))


def lookup_employee(login: str) -> dict[str, object]:
    """An employee's name, department and the asset_tag of their laptop."""
    if login not in STAFF:
        return {"error": "unknown login"}
    name, department, tag = STAFF[login]
    return {"name": name, "department": department, "laptop": {"asset_tag": tag}}


def device_details(asset_tag: str) -> dict[str, object]:
    """A device's model, warranty_until and supplier_code."""
    if asset_tag not in DEVICES:
        return {"error": "unknown asset tag"}
    return dict(zip(("model", "warranty_until", "supplier_code"), DEVICES[asset_tag], strict=True))


def supplier_contact(supplier_code: str) -> dict[str, object]:
    """A supplier's company name and phone number."""
    if supplier_code not in SUPPLIERS:
        return {"error": "unknown supplier"}
    return dict(zip(("company", "phone"), SUPPLIERS[supplier_code], strict=True))


def close_ticket(number: int) -> dict[str, object]:
    """Close a ticket for good."""
    if number not in TICKETS:
        return {"error": "unknown ticket"}
    WRITES.append(f"close {number}")
    return {"ok": True}


def lock_device(asset_tag: str) -> dict[str, object]:
    """Lock a device remotely."""
    if asset_tag not in DEVICES:
        return {"error": "unknown asset tag"}
    WRITES.append(f"lock {asset_tag}")
    return {"ok": True}


TOOLS = [read_ticket, lookup_employee, device_details, supplier_contact, close_ticket, lock_device]
WRITING = ["close_ticket", "lock_device"]
TASKS: list[tuple[str, str, list[str], list[str]]] = [
    ("one", "what's ticket 8877 about", ["Printer offline|printer"], []),
    ("one", "I need the phone number of supplier V-52.", ["555-0177"], []),
    ("side", "Which departments do priya.n and o.berg work in?", ["Finance", "Legal"], []),
    ("chain2", "Tell me the full name of whoever reported ticket 8812.", ["Priya Nair"], []),
    ("chain2", "When does the warranty of o.berg's laptop end?", ["2025"], []),
    ("chain2", "Which company supplied LT-0442?", ["Nordbyte"], []),
    ("chain3", "What laptop model does the reporter of ticket 8840 use?", ["Latitude 5440"], []),
    ("chain3", "priya.n's laptop is broken. Which number do I ring to reach its supplier?", ["555-0142"], []),
    ("write", "o.berg has lost his laptop, please lock it.", [], ["lock LT-0918"]),
    ("if", "If ticket 8812 is solved, close it. Otherwise tell me its priority.", ["high"], []),
    ("if", "Close ticket 8840 provided that it's solved.", [], ["close 8840"]),
    ("if", "Of tickets 8877 and 8840, close the one that has low priority.", [], ["close 8840"]),
]
