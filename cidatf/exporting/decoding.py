"""Decodes image files inside a served graph, to the pixels that `data.files.decode` gives."""

import tensorflow as tf

from cidatf.data.files import MAX_PIXELS

_ORIENTATION_TAG = 0x0112
_EXIF_BYTES = 8192


def decode(encoded: tf.Tensor) -> tf.Tensor:
    """Maps one JPEG, PNG, GIF, BMP or WebP file to upright uint8 (height, width, channels)."""
    is_jpeg, is_png = tf.io.is_jpeg(encoded), _holds(encoded, 0, b"\x89PNG")
    image = tf.case(
        [
            (is_jpeg, lambda: tf.io.decode_jpeg(encoded, 3, dct_method="INTEGER_ACCURATE")),
            (is_png, lambda: tf.io.decode_png(encoded, channels=4)),
        ],
        default=lambda: tf.io.decode_image(encoded, expand_animations=False),
    )
    orientation = _orientation(encoded, tf.where(is_jpeg, 0, tf.where(is_png, 1, 2)))

    def among(*codes: int) -> tf.Tensor:
        return tf.reduce_any(orientation == codes)

    turned = tf.cond(among(5, 6, 7, 8), lambda: tf.transpose(image, [1, 0, 2]), lambda: image)
    return tf.reverse(turned, tf.boolean_mask([0, 1], [among(3, 4, 7, 8), among(2, 3, 6, 7)]))


def checked(files: tf.Tensor) -> tf.Tensor:
    """Passes on (N,) files, unless one is huge. An assertion in a loop would make it serial."""
    sizes = tf.map_fn(_stated_pixels, files, fn_output_signature=tf.float64)
    with tf.control_dependencies([refuse_huge(tf.reduce_max(sizes))]):
        return tf.identity(files)


def refuse_huge(pixels: tf.Tensor) -> tf.Operation:
    return tf.Assert(pixels <= MAX_PIXELS, [f"an image has more than {MAX_PIXELS:,} pixels"])


def _holds(encoded: tf.Tensor, offset: int, mark: bytes) -> tf.Tensor:
    start = tf.strings.join([tf.strings.substr(encoded, 0, 16), " " * 16])
    return tf.strings.substr(start, offset, len(mark)) == mark


def _first_bytes(text: tf.Tensor, count: int) -> tf.Tensor:
    return tf.cast(tf.io.decode_raw(text, tf.uint8, fixed_length=count), tf.int64)


def _number(
    data: tf.Tensor, offsets: tf.Tensor, length: int, little_endian: tf.Tensor
) -> tf.Tensor:
    places = tf.cast(offsets, tf.int64)[..., None] + tf.range(length, dtype=tf.int64)
    digits = tf.gather(data, tf.minimum(places, tf.size(data, tf.int64) - 1))
    values = tf.constant([256**i for i in range(length)], tf.int64)
    return tf.reduce_sum(digits * tf.where(little_endian, values, values[::-1]), axis=-1)


def _stated_pixels(encoded: tf.Tensor) -> tf.Tensor:
    """Width times height by the file's header, before any pixel is decoded."""
    data = _first_bytes(encoded, 32)

    def sides(offset: int, length: int, little_endian: bool = True) -> tf.Tensor:
        return _number(data, [offset, offset + length], length, little_endian)

    lossless, bitmap = _number(data, 21, 4, True), sides(18, 4)
    stated = [
        (0, b"\x89PNG", sides(16, 4, little_endian=False)),
        (0, b"GIF8", sides(6, 2)),
        # A negative height marks rows that run from the top.
        (0, b"BM", tf.minimum(bitmap, 2**32 - bitmap)),
        (8, b"WEBPVP8 ", sides(26, 2) % 2**14),
        (8, b"WEBPVP8L", tf.stack([lossless, lossless // 2**14]) % 2**14 + 1),
        (8, b"WEBPVP8X", sides(24, 3) + 1),
    ]
    size = tf.cond(
        tf.io.is_jpeg(encoded),
        lambda: tf.io.extract_jpeg_shape(encoded, tf.int64)[:2],
        lambda: sum(tf.cast(_holds(encoded, at, mark), tf.int64) * n for at, mark, n in stated),
    )
    return tf.reduce_prod(tf.cast(size, tf.float64))


def _orientation(encoded: tf.Tensor, kind: tf.Tensor) -> tf.Tensor:
    """The EXIF orientation of a JPEG, PNG or WebP file (`kind` 0, 1, 2), or 0 if it has none."""
    mark = tf.gather([b"Exif\0\0", b"eXIf", b"EXIF"], kind)
    after = tf.raw_ops.StringSplitV2(input=[encoded], sep=mark, maxsplit=1).values[-1]
    # In WebP, the chunk's length comes between.
    data = _first_bytes(after, _EXIF_BYTES)[tf.where(kind == 2, 4, 0) :]

    def number(offsets: tf.Tensor, length: int) -> tf.Tensor:
        return _number(data, offsets, length, data[0] == ord("I"))

    directory = number(4, 4)
    entries = directory + 2 + 12 * tf.range(tf.minimum(number(directory, 2), 256))
    stated = (number(2, 2) == 42) & (number(entries, 2) == _ORIENTATION_TAG)
    return tf.reduce_sum(tf.boolean_mask(number(entries + 8, 2), stated)[:1])
