"""The role of each column: an id or display name comes first, then a replicate, then a formula."""

import re
from collections import defaultdict

import numpy as np
import pandas as pd

from ..model.lookup import NameLookup
from ..tables.numbers import CellKind, is_number
from ..tables.table import Table
from ..units import are_alike, is_percent, is_quantity, is_unit, parse_time_name, split_unit_suffix
from .columns import DATA, SD_WORDS, Column, create_columns, get_keyword, select_columns

_REPLICATE_WORD = r"(?i:rep(?:l|licate|eat)?|(?<=[-_.: (])(?:r|y|run|trial|exp|sample|well|cell))"
_REPLICATE = re.compile(rf"(.*?[\w\])])([-_.: #(]*(?:{_REPLICATE_WORD}[-_. #]*)?)(\d+)\)?")
_REPLICATE_TITLE = re.compile(rf"(?:, )?{_REPLICATE_WORD}\W*\d+")
_INITIAL = re.compile(
    r"(?i)(.+?)(?:[_ ]|(?<!\d))(?:0|\(0\)|init(?:ial)?)|init(?:ial)?[_ (](.+?)\)?"
)
_MEAN = re.compile(r"^(?:mean|avg|average)[_ ]|[_. (]+(?:mean|avg|average)(?: ?± ?\w+)?\)?$", re.I)
_SD = re.compile(
    rf"(.+?)(?:[-_. ]| ?\()(?:{SD_WORDS})\)?|(?:{SD_WORDS})(?:(?: of)?[_ (](.+?)\)?)?", re.I
)


def read_columns(table: Table, model: NameLookup) -> list[Column]:
    """Return the columns with their roles. Without a model, all numbers are quantities."""
    columns = create_columns(table)
    for left, column in zip([None, *columns], columns, strict=False):
        _match_name(column, model) if column.name else _match_unnamed(column, left)
    if table.layout == DATA:
        _match_replicates(select_columns(columns, "") if model else [], model)
        _match_uncertainties(select_columns(columns, ""), model)
    is_time_course = any(
        (time.values != time.values[0]).any() for time in select_columns(columns, "time")
    )
    for column in select_columns(columns, "", "condition"):
        _assign_role(column, model, is_time_course)
    _check_measurements(columns if model else [], model)
    return columns


def _match_name(column: Column, model: NameLookup) -> None:
    name, stem = column.name, column.stem
    fix = "Name each column after its quantity, and put times and doses down a column each"
    column.check(is_number(name) and not name.isalpha(), f"is a number. {fix}")
    if column.role:
        is_id = model.is_settable(name) and parse_time_name(name) is None
        fix = f"For that id, name it '[{name}]'. Otherwise change its letter case"
        column.check(is_id, f"has the role {column.role!r}, but is an id of the model too. {fix}")
    elif match := re.fullmatch(r"(set|add)[\s:]+([\w\[].*)", stem, re.I):
        column.role, column.prefix = "condition", match[1].lower()
        column.target = model.find_id(match[2]) or match[2]
        is_dose = column.prefix == "add" and column.table.layout == DATA
        column.check(is_dose, "has doses. Put them in the table of conditions")
    elif not (_SD.fullmatch(stem) and model.is_input(stem) and column.table.layout == DATA):
        column.target = model.find_id(stem) or model.find_id(name)
        is_label = get_keyword(name) == "label" and column.table.layout == DATA
        problem = f"may be a label or a count. Name it 'set {name}' or 'note {name}'"
        column.check(is_label and model.is_input(column.target), problem)


def _match_unnamed(column: Column, left: Column | None) -> None:
    """It is a comment, or a replicate of the column on its left if within a factor of 3."""
    table = column.table
    if table.has_row_labels(column.index) or (left and column.is_text):
        column.role = "comment"
        return
    if left and not left.role and not left.is_text and not _SD.fullmatch(left.stem):
        x, y = left.values, column.values
        is_adjacent = left.index + 1 == column.index < len(table.header.names)
        if is_adjacent and np.nansum(abs(x - y) - (abs(x) + abs(y)) / 2) < 0:
            column.stem, column.target = left.stem, left.target
            column.unit = column.unit or left.unit
            return
    table.check_unnamed(column.index)


def _match_replicates(columns: list[Column], model: NameLookup) -> None:
    groups = defaultdict(list)
    for column in columns:
        if not column.target and (match := _REPLICATE.fullmatch(column.stem)):
            groups[match[1], match[2]].append((column, int(match[3])))
    for (stem, separator), members in groups.items():
        highest, is_alone = max(number for _, number in members), len(members) == 1
        is_formula = not is_alone and separator == "-" and not stem.isidentifier()
        target = model.find_id(stem) or stem * is_formula
        if target and not (is_alone and (separator in ("", " - ") or not highest)):
            is_dose = highest > len(members) + 1 and not re.search(_REPLICATE_WORD, separator)
            fix = f"Name a replicate like '{stem} rep 1', and write a formula with spaces"
            counts = [pd.Series(column.values).nunique() for column, _ in members]
            min_count = max(counts) / 2  # with fewer distinct values, "A_0" is an initial value
            for (column, number), count in zip(members, counts, strict=True):
                column.check(is_dose, f"may be a replicate, a dose or a formula. {fix}")
                column.target = target if number or count > min_count else ""


def _match_uncertainties(columns: list[Column], model: NameLookup) -> None:
    """Pair "A_sd", "sd(A)" and "sd" with the nearest such measurement, preferably on the left."""
    columns, owners = [column for column in columns if not column.is_text], dict[str, Column]()
    matches = {
        column: match
        for column in columns
        if not column.target and "±" not in column.stem and (match := _SD.fullmatch(column.stem))
        # It may be a formula such as "A-SE", or without a model a species such as `SE`.
        if (
            model.find_output_error(column.stem, False) if model else not np.any(column.values <= 0)
        )
    }
    for column in [*(column for column in reversed(columns) if column not in matches), *columns]:
        if column not in matches:
            owners |= dict.fromkeys(("", column.stem, _simplify_name(column.stem)), column)
            continue
        stem = matches[column][1] or matches[column][2] or ""
        if owner := owners.get(stem) or owners.get(_simplify_name(stem)):
            if model:
                is_unlike = bool(column.unit) and not are_alike(column.unit, owner.unit)
                column.check(is_unlike, f"is in {column.unit!r}, unlike {owner.name!r}. Convert it")
                column.check(owner.has_sd, f"is a second sd of {owner.name!r}. Remove one")
            column.role, column.target, column.unit = "uncertainty", owner.stem, owner.unit
            owner.sd = column.values  # an output of a long table has been parsed already
            if column.index != owner.index and not column.is_shared:
                owner.sd = column.table.get_sd(column.index, owner.index, is_percent(owner.unit))


def _simplify_name(name: str) -> str:
    return " " + split_unit_suffix(_MEAN.sub("", name))[0].strip("[]").lower()  # unlike any name


def _assign_role(column: Column, model: NameLookup, is_time_course: bool) -> None:
    """Decide between a measurement, a condition and a label."""
    table, (name, unit) = column.table, split_unit_suffix(_MEAN.sub("", column.stem))
    if not column.target and model and not model.has_id(unit):  # "A/dM" may be a ratio
        initial = None if model.find_id(name) else _INITIAL.fullmatch(name)
        if target := model.find_id((initial[1] or initial[2]) if initial else name):
            column.target, column.unit = target, column.unit or unit
            column.role = "condition" if initial else ""
    if not column.target and not _is_formula(column, model):
        column.role = "group label" if table.find_filled(column.index).all() else "comment"
        return
    column.target = column.target or column.stem
    is_input = model.is_input(column.target) and not column.has_sd
    nominal = model.find_floating_value(column.target) if is_input else None
    if nominal is not None and not column.is_text:
        # A simulation outputs a catalyst too: at its nominal value, or with noise.
        values = pd.Series(column.values).dropna()
        is_noisy = is_time_course and values.nunique() > len(values) / 2
        is_input = not is_noisy and not np.allclose(values, nominal, rtol=1e-5, atol=0)
    is_condition = column.role or is_input or table.layout != DATA
    column.role = "condition" if is_condition else "measurement"
    is_valid = not model or is_unit(table.units[column.index] or "1")
    column.check(not is_valid, f"has the unknown unit {column.unit!r}. Correct or remove that")
    if table.layout == DATA:
        table.get_numbers(column.index, [CellKind.ABSENT, CellKind.WITH_SD] * bool(is_condition))


def _is_formula(column: Column, model: NameLookup) -> bool:
    """Return False for labels and comments. Reject the values of an unknown quantity."""
    if not model:
        return not column.is_text or column.table.layout != DATA
    table, keyword = column.table, get_keyword(column.table.names[column.index])
    if keyword == "label" or not table.find_filled(column.index).any():
        return False
    column.check(keyword == "unit", "has units. Put them in the column names, as in 'A (nM)'")
    column.check(keyword == "omit", "would have no effect. Remove it, and the rows to exclude")
    error = model.find_output_error(column.stem, allows_new_names=not column.is_text)
    cells = set(column.values[:1000]) if column.is_text else {"0"}
    has_ids = table.layout != DATA and any(model.is_settable(cell.split("_")[0]) for cell in cells)
    problem = f"is not in the model. {error} To leave it out, name it 'note {column.name}'"
    column.check(bool(error) and (has_ids or any(map(is_quantity, cells))), problem)
    return not error


def _check_measurements(columns: list[Column], model: NameLookup) -> None:
    """Reject measurements that can be read in two ways."""
    series, firsts = select_columns(columns, "measurement"), dict[str, Column]()
    has_bare_sd = "sd" in (get_keyword(sd.name) for sd in select_columns(columns, "uncertainty"))
    has_brackets = any(re.fullmatch(r"\[\w+\]", column.name) for column in series)
    for column in series:
        first, table = firsts.setdefault(column.target, column), column.table
        column.check(column.is_shared, "has measurements in a long table. Give them rows instead")
        column.check(table.find_merged(column.index), "is merged, and would count twice. Split it")
        titles = {_REPLICATE_TITLE.sub("", table.titles[i]) for i in (first.index, column.index)}
        fix = "For replicates, delete that row. Otherwise stack them, with a column 'experiment'"
        column.check(len(titles) > 1, f"is repeated under {sorted(titles)}. {fix}")
        is_mixed = bool(_MEAN.search(first.stem)) != bool(_MEAN.search(column.stem))
        column.check(is_mixed, f"and {first.name!r} are a mean and its values. Keep one")
        is_unclear = column.has_sd != (has_bare_sd or first.has_sd)
        column.check(is_unclear, "may share another column's sd. Give each its own, as in 'A_sd'")
        fix = f"Name it '[{column.name}]' or 'amount({column.name})'"
        column.check(has_brackets and model.has_volume(column.name), f"may be an amount. {fix}")
