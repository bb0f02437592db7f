"""One table in Markdown, CSV and LaTeX. Whatever its cells hold stays text in each."""

import csv
import io
import re
from dataclasses import dataclass

SUFFIXES = ("md", "csv", "tex")

TEX_WIDTH = r"\ifdim\width>\linewidth\linewidth\else\width\fi"  # shrinks a wide table, and leaves a narrow one

Value = str | bool | int | float | None

_TEX = {
    **{special: f"\\{special}" for special in "&%$#_{}"},
    **{bracket: f"{{{bracket}}}" for bracket in "[]*"},  # after a row's end, these would be read as its arguments
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str]
    records: list[dict[str, Value]]  # the same figures unrounded, one to a column

    @classmethod
    def of(cls, title: str, shown: list[dict[str, str]], notes: list[str], records: list[dict[str, Value]]) -> "Table":
        """Leaves out the columns that are empty."""
        header = [name for name in shown[0] if any(row[name] for row in shown)]
        return cls(title, header, [[row[name] for name in header] for row in shown], notes, records)

    def column(self, name: str) -> list[str]:
        """Of the CSV."""
        return [str(record.get(name)) for record in self.records]

    def texts(self) -> dict[str, str]:
        """By suffix."""
        return dict(zip(SUFFIXES, (self.markdown(), self.csv(), self.latex()), strict=True))

    def files(self) -> dict[str, bytes]:
        return {suffix: text.encode(errors="backslashreplace") for suffix, text in self.texts().items()}

    def markdown(self) -> str:
        cells = [[_markdown(cell) for cell in row] for row in (self.header, *self.rows)]
        widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
        cells.insert(1, ["-" * width for width in widths])
        lines = ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in cells]
        notes = [f"- {_list_item(note)}" for note in self.notes]
        return "\n".join([f"# {_markdown(self.title)}", "", *lines, "", *notes, ""])

    def csv(self) -> str:
        text = io.StringIO()
        writer = csv.DictWriter(text, list(self.records[0]))
        writer.writeheader()
        writer.writerows({key: _spreadsheet(value) for key, value in record.items()} for record in self.records)
        return text.getvalue()

    def latex(self) -> str:
        header, *rows = (" & ".join(map(_latex, row)) + r" \\" for row in (self.header, *self.rows))
        lines = [
            "% Needs the packages booktabs and graphicx.",
            r"\begin{table*}",
            rf"\caption{{{_latex(self.title)}}}",
            rf"\resizebox{{{TEX_WIDTH}}}{{!}}{{%",
            rf"\begin{{tabular}}{{{'l' * len(self.header)}}}",
            *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
            r"\end{tabular}}",
            rf"\par\smallskip{{\footnotesize {' '.join(map(_latex, self.notes))}\par}}",
            r"\end{table*}",
        ]
        return "\n".join(lines) + "\n"


def one_line(text: str) -> str:
    """Without the control characters that would act on a terminal, or that TeX and XML refuse."""
    return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", " ", text).split())


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", one_line(text))


def _list_item(text: str) -> str:
    """Its first sign could otherwise begin a heading or another list."""
    return re.sub(r"^(\d+(?=[.)]( |$))|(?=[#+-]))", r"\1\\", _markdown(text))


def _latex(text: str) -> str:
    return "".join(_TEX.get(character, character) for character in one_line(text))


def _spreadsheet(value: Value) -> Value:
    if isinstance(value, str):
        return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
    return round(value, 6) if isinstance(value, float) else value
