"""Colours, written by hand because importing rich would slow every dry run."""

from backport.report.wording import printable

_CODES = {"bold": "1", "neutral": "2", "error": "31", "good": "32", "warning": "33", "cyan": "36"}


def styled(text: str, style: str) -> str:
    codes = ";".join(_CODES[word] for word in style.split())
    return f"\x1b[{codes}m{text}\x1b[0m" if text else ""


def dim(text: str) -> str:
    return styled(text, "neutral")


def indented(text: str, spaces: int) -> str:
    """Indent every line but the first."""
    return printable(text).strip().replace("\n", "\n" + " " * spaces)


def command(words: str) -> str:
    return "    " + styled(printable(words), "bold cyan")
