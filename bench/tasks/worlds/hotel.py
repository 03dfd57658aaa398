"""A hotel's back end, and tasks for its front desk agent. Model-written."""

INSTRUCTIONS = "You assist the receptionists at a hotel's front desk. Get your facts from the tools."
MEMBERS = {"LC6042": ("Ines Barreto", "silver", "RQ4816"), "LC1975": ("Tomas Okafor", "gold", "RQ2953")}
BOOKINGS = {
    "RQ4816": {"payment": "overdue", "room_number": 312, "rate_code": "WKND", "bill": 428},
    "RQ2953": {"payment": "paid", "room_number": 507, "rate_code": "CORP", "bill": 865},
    "RQ7364": {"payment": "overdue", "room_number": 121, "rate_code": "LSTY", "bill": 591},
}
HOUSEKEEPERS = {312: "Dalia", 507: "Henrik", 121: "Noor"}
RATES = {"WKND": ("Harbour Escape", 340), "CORP": ("Boardroom Plus", 175), "LSTY": ("Settle Longer", 620)}
WRITES: list[str] = []


def member_profile(card_number: str) -> dict[str, object]:
    """Returns the full_name, tier and current booking_ref of the guest who holds a loyalty card."""
    if card_number not in MEMBERS:
        return {"error": "unknown loyalty card"}
    return dict(zip(("full_name", "tier", "booking_ref"), MEMBERS[card_number], strict=True))


def booking_details(booking_ref: str) -> dict[str, object]:
    """Returns a booking's payment (its status), room_number, rate_code and bill."""
    if booking_ref not in BOOKINGS:
        return {"error": "unknown booking"}
    return dict(BOOKINGS[booking_ref])


def cleaning_rota(room_number: int) -> dict[str, object]:
    """Returns the housekeeper who cleans a room today."""
    if room_number not in HOUSEKEEPERS:
        return {"error": "unknown room"}
    return {"housekeeper": HOUSEKEEPERS[room_number]}


def rate_plan(rate_code: str) -> dict[str, object]:
    """Returns a rate plan's title and the bonus_points that it earns."""
    if rate_code not in RATES:
        return {"error": "unknown rate code"}
    return dict(zip(("title", "bonus_points"), RATES[rate_code], strict=True))


def send_reminder(booking_ref: str) -> dict[str, object]:
    """Sends a payment reminder to the guest of a booking."""
    if booking_ref not in BOOKINGS:
        return {"error": "unknown booking"}
    WRITES.append(booking_ref)
    return {"reminder_sent": booking_ref}


TOOLS = [member_profile, booking_details, cleaning_rota, rate_plan, send_reminder]
WRITING = ["send_reminder"]
# The shape, the question, patterns that the answer must hold, and the writes that must have happened.
TASKS: list[tuple[str, str, list[str], list[str]]] = [
    ("one", "Which room have we given to booking RQ7364?", ["121"], []),
    ("one", "Loyalty card LC6042 was left on the counter. I need its holder's full name.", ["In[eê]s", "Barreto"], []),
    ("side", "Tell me the bonus points for rate WKND and for rate LSTY.", ["340", "620"], []),
    ("side", "List the bill for each of these bookings: RQ2953, RQ7364, RQ4816.", ["865", "591", "428"], []),
    ("chain2", "Who is cleaning the room of booking RQ7364 today?", ["Noor"], []),
    ("chain2", "Booking RQ4816 is on a rate plan. Tell me that plan's title.", [r"Harbou?r\s+Escape"], []),
    ("chain2", "The guest with loyalty card LC1975 is asking how much his bill comes to.", ["865"], []),
    ("chain3", "Which housekeeper looks after the room of the guest with loyalty card LC6042 today?", ["Dalia"], []),
    ("chain3", "The holder of loyalty card LC1975 asks how many bonus points his booking's rate earns.", ["175"], []),
    ("write", "Please send a payment reminder to the guest with loyalty card LC6042.", [], ["RQ4816"]),
    ("if", "If booking RQ2953 is overdue, send a reminder. Either way, quote its payment status.", ["paid"], []),
    ("if", "One of bookings RQ2953 and RQ7364 is overdue. Send a reminder for that one alone.", [], ["RQ7364"]),
]
