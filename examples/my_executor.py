"""An executor of your own. Try it with --set executor.backend=examples/my_executor:Brightness"""

import numpy as np

from harness.models import Executor, Reply


class Brightness(Executor):
    """Answers B if the frames are bright, and A otherwise. Call your model in `reply`."""

    def __init__(self, settings):
        self.model = settings.model

    @property
    def identity(self):  # replies are cached under it
        return f"{self.model}, version 1"

    def complete(self, requests):  # called from many threads at once
        return [self.reply(request) for request in requests]

    def reply(self, request):  # it also has `prompt` and `max_tokens`
        levels = [np.mean(picture.image()) / 255 for _label, picture in request.shown]
        bright = float(np.mean(levels)) if levels else 0.5
        return Reply("B" if bright > 0.5 else "A", letters={"A": 1 - bright, "B": bright})
