"""The report's page, which a notebook shows inline."""

import html
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Report:
    """One HTML page that needs no other file."""

    html: str = field(repr=False)

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and scripts apart from the notebook's.
        return (
            f'<iframe title="IPU report" sandbox="allow-scripts" srcdoc="{html.escape(self.html)}"'
            ' style="width: 100%; height: 900px; border: 0"></iframe>'
        )
