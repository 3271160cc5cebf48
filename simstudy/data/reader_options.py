"""The options that say how an exam's files are read: one declaration for Python and for the command line."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from simstudy.core.validation import Rule, choice_rule, integer_rule, number_rule
from simstudy.data.exam import FIELDS
from simstudy.errors import InputError, unknown_name_error


@dataclass(frozen=True)
class ReaderOption:
    """`parse` converts a command-line argument; `validate` checks that result, or a value given in Python."""

    metavar: str
    help: str
    parse: Callable[[str], Any] = str
    validate: Rule = lambda name, value: value


def _list_texts(name: str, value: Any) -> list[str]:
    values = value.split(",") if isinstance(value, str) else value if isinstance(value, Iterable) else [value]
    return [str(element).strip() for element in values]


def _check_long_columns(name: str, value: Any) -> list[str]:
    if len(titles := _list_texts(name, value)) not in (3, 4) or len(set(titles)) < len(titles):
        raise InputError(f"{name} must name three or four columns, PERSON,ITEM,ANSWER[,SECONDS], not {value}.")
    return titles


def _convert_to_text(name: str, value: Any) -> str:
    if not isinstance(value, str | int):
        raise InputError(f"{name} must be a name, not a {type(value).__name__}.")
    return str(value).strip()


def _declare_name(description: str) -> ReaderOption:
    return ReaderOption("NAME", description, validate=_convert_to_text)


def format_option(name: str) -> str:
    return f"--{name.replace('_', '-')}"


# The response file itself gives `responses` or, with a key, `options`.
FILE_FIELD_NAMES = tuple(name for name in FIELDS if name not in ("responses", "options"))

READER_OPTIONS = frozendict(
    {name: ReaderOption("FILE", f"{FIELDS[name].description} ({FIELDS[name].layout})") for name in FILE_FIELD_NAMES},
    missing_codes=ReaderOption("A,B", "further codes for no answer", validate=_list_texts),
    min_score=ReaderOption("N", "the score that counts as 0", int, integer_rule(-100, 100)),
    omitted_as=ReaderOption(
        "wrong",
        "an empty cell before an examinee's last answer scores 0 (default: missing)",
        validate=choice_rule("missing", "wrong"),
    ),
    id_column=_declare_name("the column of ids (default: id)"),
    group_column=_declare_name("the column of centres, classes or sessions"),
    form_column=_declare_name("the column of test forms; the key may then have the columns form and position"),
    metadata_columns=ReaderOption("A,B", "columns that are not items; screen copies them", validate=_list_texts),
    response_column=_declare_name("a column with all of an examinee's answers, one character each"),
    long_columns=ReaderOption(
        "PERSON,ITEM,ANSWER[,SECONDS]", "the columns of a file with a row for each answer", validate=_check_long_columns
    ),
    sheet=_declare_name("the sheet of a workbook that has several"),
    distractors=ReaderOption("FILE", "known parameters of the wrong options (item,option,slope,intercept)"),
    cut_score=ReaderOption("N", "the lowest total score that passes", float, number_rule(0, 1e6)),
)
EXCLUSIVE_OPTIONS = (("min_score", "key"), ("long_columns", "response_column"), ("groups", "group_column"))


def validate_reader_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that are not None, in their canonical types."""
    for name in options.keys() - READER_OPTIONS.keys():
        raise unknown_name_error("argument", name, READER_OPTIONS)
    for names in EXCLUSIVE_OPTIONS:
        if all(options.get(name) is not None for name in names):
            raise InputError(f"{' and '.join(map(format_option, names))} exclude each other. Give only one of them.")
    return {name: READER_OPTIONS[name].validate(name, value) for name, value in options.items() if value is not None}
