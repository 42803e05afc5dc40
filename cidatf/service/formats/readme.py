"""An export's README, whose code prepares an image as the model does, with Pillow and NumPy."""

from cidatf.data.preprocessing import Preprocessing
from cidatf.data.ranges import LEAST_16_BIT_PEAK
from cidatf.reports.templating import render_text


def readme(preprocessing: Preprocessing, kind: str, decides: bool) -> str:
    height, width, channels = preprocessing.shape
    sizes = {"height": height, "width": width, "channels": channels, "peak": LEAST_16_BIT_PEAK}
    span = preprocessing.pixel_range
    return render_text(
        "export.md", how=preprocessing, span=span, kind=kind, decides=decides, **sizes
    )
