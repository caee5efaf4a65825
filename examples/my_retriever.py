"""A retriever of your own. Try it with --set retriever.backend=examples/my_retriever:Colours"""

import numpy as np

from harness.models import Retriever


class Colours(Retriever):
    """Ranks frames by how much they hold of the colours that a query names."""

    identity = "colours, version 1"  # vectors are cached under it

    def __init__(self, settings):
        self.names = ("red", "green", "blue")

    def embed_pictures(self, pictures):
        means = np.array([np.mean(picture.image(), axis=(0, 1)) for picture in pictures], np.float32)
        return (means - means.mean(axis=1, keepdims=True)) / 255

    def embed_texts(self, texts):
        return np.array([[name in text.lower() for name in self.names] for text in texts], np.float32)
