"""A detector of your own. Try it with --set detector.backend=examples/my_detector:Lights"""

from harness.models import Detector, Found


class Lights(Detector):
    """Finds a "light" or a "bright lamp": the box around a picture's brightest pixels."""

    def __init__(self, settings):
        self.level = 200

    def detect(self, pictures, labels):
        wanted = [label for label in labels if "light" in label or "bright" in label]
        return [self.find(picture.image(), wanted) for picture in pictures]

    def find(self, image, labels):
        pixels = image.convert("L").point(lambda level: level > self.level).getbbox()
        if not pixels:
            return []
        box = tuple(edge / side for edge, side in zip(pixels, image.size * 2, strict=True))
        return [Found(label, score=0.9, box=box) for label in labels]
