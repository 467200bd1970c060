"""Describes an encoder's features to the learning core."""

from mklserve.data.encoder import Encoder
from mklserve.learn.arrays import Array
from mklserve.learn.layout import Layout


def layout_of(encoder: Encoder, rows: Array, is_sparse: bool) -> Layout:
    if encoder.gram_sizes:
        return Layout.of_grams(encoder.gram_sizes, max(encoder.gram_sizes.values()), rows)
    return Layout(encoder.names, encoder.feature_owners(), sparse=is_sparse)
