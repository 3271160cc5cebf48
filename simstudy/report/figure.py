"""A figure that embeds TrueType fonts wherever it is saved, since journals refuse Type 3."""

from typing import Any

import matplotlib
from matplotlib.figure import Figure

# The PDF backend sizes its font subsets by ps.fonttype. Each further subset takes as long as drawing a panel.
FONT_PARAMETERS: Any = {"pdf.fonttype": 42, "ps.fonttype": 42}


class TrueTypeFigure(Figure):
    def savefig(self, *args: Any, **kwargs: Any) -> None:
        for text in [*self.texts, *(text for legend in self.legends for text in legend.get_texts())]:
            text.set_fontfeatures(("-liga",))  # a ligature would need a subset of its own
        with matplotlib.rc_context(FONT_PARAMETERS):
            super().savefig(*args, **kwargs)
