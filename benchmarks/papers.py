"""Repeat both papers' experiments, and put the figures and pictures into docs/reproduction.md.

python benchmarks/papers.py DATA [usps spiral umist fisher]
"""

import re
import sys
from pathlib import Path

import papers_fisher
import papers_zhang

DOCS = Path(__file__).parent.parent / "docs"
EXPERIMENTS = {
    "usps": papers_zhang.usps,
    "spiral": papers_zhang.spiral,
    "umist": papers_zhang.umist,
    "fisher": papers_fisher.vehicles,
}

if __name__ == "__main__":
    page = DOCS / "reproduction.md"
    for name in sys.argv[2:] or EXPERIMENTS:
        table, figures = EXPERIMENTS[name](Path(sys.argv[1]))
        print(f"{name}\n{table}")
        for title, figure in figures.items():
            figure.savefig(DOCS / "images" / f"{title}.png", dpi=80)
        section = re.compile(f"(?<=<!-- {name} -->\n).*(?=<!-- /{name} -->)", re.DOTALL)
        page.write_text(section.sub(table, page.read_text()))
