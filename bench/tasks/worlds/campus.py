"""A university's registry, with a write that takes two arguments. Model-written."""

INSTRUCTIONS = "You work in a university's registry and help its clerks."
STUDENTS = {"Lena Ortiz": ("S-3301", "BIO-210", 0), "Tom Adeyemi": ("S-4158", "HIS-115", 320)}
COURSES = {
    "BIO-210": {"title": "Cell Biology", "teacher_id": "T-61", "room_code": "R-12", "free_seats": 0},
    "HIS-115": {"title": "Modern Europe", "teacher_id": "T-27", "room_code": "R-48", "free_seats": 14},
    "MAT-330": {"title": "Topology", "teacher_id": "T-27", "room_code": "R-12", "free_seats": 9},
}
TEACHERS = {"T-61": ("Dr Imke Sandvik", "Tuesday"), "T-27": ("Prof Raul Castellan", "Friday")}
ROOMS = {"R-12": ("Darwin Hall", 85), "R-48": ("North Tower", 230)}
WRITES: list[str] = []


def search_student(full_name: str) -> dict[str, object]:
    """Search for a student. Returns student_id, main_course_code and unpaid_fees."""
    if full_name not in STUDENTS:
        return {"error": "not found"}
    return dict(zip(("student_id", "main_course_code", "unpaid_fees"), STUDENTS[full_name], strict=True))


def course_info(course_code: str) -> dict[str, object]:
    """Returns a course's title, teacher_id, room_code and free_seats."""
    return dict(COURSES.get(course_code, {"error": "not found"}))


def teacher_info(teacher_id: str) -> dict[str, object]:
    """Returns a teacher's name and office_day."""
    if teacher_id not in TEACHERS:
        return {"error": "not found"}
    return dict(zip(("name", "office_day"), TEACHERS[teacher_id], strict=True))


def room_info(room_code: str) -> dict[str, object]:
    """Returns a room's building and capacity."""
    if room_code not in ROOMS:
        return {"error": "not found"}
    return dict(zip(("building", "capacity"), ROOMS[room_code], strict=True))


def enroll(student_id: str, course_code: str) -> dict[str, object]:
    """Enroll a student in a course."""
    if course_code not in COURSES or all(student_id != known for known, *_ in STUDENTS.values()):
        return {"error": "not found"}
    WRITES.append(f"{student_id} {course_code}")
    return {"status": "enrolled"}


TOOLS = [search_student, course_info, teacher_info, room_info, enroll]
WRITING = ["enroll"]
TASKS: list[tuple[str, str, list[str], list[str]]] = [
    ("one", "How much does Tom Adeyemi still owe?", ["320"], []),
    ("one", "What is MAT-330 called?", ["Topology"], []),
    ("side", "Compare the capacity of rooms R-12 and R-48.", ["85", "230"], []),
    ("side", "List the office days of T-61 and T-27.", ["Tuesdays?", "Fridays?"], []),
    ("chain2", "Who teaches HIS-115?", ["Castellan"], []),
    ("chain2", "In which building does BIO-210 take place?", ["Darwin Hall"], []),
    ("chain2", "What's the title of Lena Ortiz's main course?", ["Cell Biology"], []),
    ("chain3", "On which day can Lena Ortiz visit the teacher of her main course?", ["Tuesdays?"], []),
    ("chain3", "How many people fit in the room of Tom Adeyemi's main course?", ["230"], []),
    ("write", "Please sign Lena Ortiz up for MAT-330.", [], ["S-3301 MAT-330"]),
    ("if", "Enroll S-4158 in BIO-210 unless it has no free seats.", ["no|0|full"], []),
    ("if", "Put S-3301 into whichever of BIO-210 and HIS-115 has a free seat.", [], ["S-3301 HIS-115"]),
]
