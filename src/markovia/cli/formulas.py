"""What `--formula "[COL][:PARAMETER] ~ TERMS"` asks for."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from markovia.cli.families import Choice
from markovia.cli.tables.names import loosely
from markovia.formulas import covariates_in


class Request(NamedTuple):
    """One formula, and the text before its tilde, which says what it is for."""

    subject: str
    formula: str

    @classmethod
    def of(cls, text: str) -> "Request":
        """From the option's text, which is checked."""
        subject, tilde, terms = text.partition("~")
        subject, terms = (subject, terms) if tilde else ("", text)
        covariates_in(formula := f"~ {terms.strip()}")
        return cls(subject.strip().replace("`", ""), formula)

    def column(self, is_column: Callable[[str], bool]) -> str | None:
        """The column that its subject names, if it names one."""
        return next(filter(is_column, (self.subject, self.subject.rpartition(":")[0])), None)


def right_side(option: str, text: str | None) -> str | None:
    """The formula of an option such as `--transition`, whose tilde may be left out."""
    if text is None:
        return None
    subject, formula = Request.of(text)
    if subject:
        raise ValueError(f"--{option} has {subject!r:.40} before its ~; start the formula with ~")
    return formula


def assign(requests: Iterable[Request], choices: Mapping[str, Choice]) -> dict[str, dict[str, str]]:
    """For each observed column, the formulas of its parameters."""
    found: dict[str, dict[str, str]] = {name: {} for name in choices}
    for request in requests:
        for name, parameter in _targets(request, choices):
            if found[name].setdefault(parameter, request.formula) != request.formula:
                raise ValueError(f"--formula gives the {parameter} of {name!r} twice; keep one")
    return found


def _targets(request: Request, choices: Mapping[str, Choice]) -> list[tuple[str, str]]:
    """The columns and parameters that a formula is for."""
    spelled = {loosely(name): name for name in choices} | {name: name for name in choices}
    names, wanted = [*choices], request.subject
    if column := request.column(lambda text: loosely(text) in spelled):
        names = [spelled.get(column) or spelled[loosely(column)]]
        wanted = request.subject[len(column) + 1 :].strip()
        if choices[names[0]].name == "multinomial":  # its columns have their parameters in common
            names = [name for name in choices if choices[name] == choices[names[0]]]
    if found := [(name, own) for name in names if (own := choices[name].parameter(wanted))]:
        return found
    if not (known := dict.fromkeys(own for name in names for own in choices[name].parameters)):
        raise ValueError(
            f"the family {choices[names[0]]} takes no --formula; choose another family, "
            "or for a regression name its columns with --regressor"
        )
    raise ValueError(
        f"--formula is for {request.subject!r:.60}; before the ~ give an observed column "
        f"({', '.join(choices)}), a parameter ({', '.join(known)}), or both as COL:PARAMETER"
    )
