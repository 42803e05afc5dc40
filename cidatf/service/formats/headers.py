"""Reads, inside a graph, what an image file states of itself."""

from typing import Any

import tensorflow as tf

_ORIENTATION_TAG = 0x0112
# A JPEG segment holds no more.
_HEADER_BYTES = 2**16


def holds(encoded: tf.Tensor, offset: int, mark: bytes) -> tf.Tensor:
    start = tf.strings.join([tf.strings.substr(encoded, 0, 16), " " * 16])
    return tf.strings.substr(start, offset, len(mark)) == mark


def first_bytes(text: tf.Tensor, count: int) -> tf.Tensor:
    return tf.cast(tf.io.decode_raw(text, tf.uint8, fixed_length=count), tf.int64)


def number(data: tf.Tensor, offsets: Any, length: int, little_endian: Any = True) -> tf.Tensor:
    places = tf.cast(offsets, tf.int64)[..., None] + tf.range(length, dtype=tf.int64)
    digits = tf.gather(data, tf.minimum(places, tf.size(data, tf.int64) - 1))
    values = tf.constant([256**i for i in range(length)], tf.int64)
    return tf.reduce_sum(digits * tf.where(little_endian, values, values[::-1]), axis=-1)


def split_at(encoded: tf.Tensor, mark: Any) -> tuple[tf.Tensor, tf.Tensor]:
    """What comes before and after the first mark. Nothing comes after one that is not there."""
    parts = tf.raw_ops.StringSplitV2(input=[encoded], sep=mark, maxsplit=1).values
    return parts[0], tf.concat([parts, [""]], axis=0)[1]


def stated_pixels(encoded: tf.Tensor) -> tf.Tensor:
    """Width times height by the file's header, before any pixel is decoded."""
    data = first_bytes(encoded, 32)

    def sides(offset: int, length: int, little_endian: bool = True) -> tf.Tensor:
        return number(data, [offset, offset + length], length, little_endian)

    lossless, bitmap = number(data, 21, 4), sides(18, 4)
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
        lambda: sum(tf.cast(holds(encoded, at, mark), tf.int64) * n for at, mark, n in stated),
    )
    return tf.reduce_prod(tf.cast(size, tf.float64))


def orientation(encoded: tf.Tensor, kind: tf.Tensor) -> tf.Tensor:
    """Of a JPEG, PNG or WebP file (`kind` 0, 1, 2), by its EXIF or else its XMP; 0 for none."""
    _, exif = split_at(encoded, tf.gather([b"Exif\0\0", b"eXIf", b"EXIF"], kind))
    # In WebP, the chunk's length comes between.
    data = first_bytes(exif, _HEADER_BYTES)[tf.where(kind == 2, 4, 0) :]

    def read(offsets: Any, length: int) -> tf.Tensor:
        return number(data, offsets, length, data[0] == ord("I"))

    directory = read(4, 4)
    entries = directory + 2 + 12 * tf.range(tf.minimum(read(directory, 2), 256))
    stated = (read(2, 2) == 42) & (read(entries, 2) == _ORIENTATION_TAG)
    is_long = read(entries + 2, 2) == 4
    by_exif = tf.boolean_mask(tf.where(is_long, read(entries + 8, 4), read(entries + 8, 2)), stated)
    # Either ="6" or >6<.
    xmp = first_bytes(split_at(encoded, b"tiff:Orientation")[1], 3)
    by_xmp = tf.where(xmp[0] == ord(">"), xmp[1], tf.where(xmp[1] == ord('"'), xmp[2], 0))
    return tf.concat([by_exif, [by_xmp - ord("0")]], axis=0)[0]


def png_transparency(encoded: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Whether a PNG file has an alpha channel, and whether it names transparent colours."""
    chunks, _ = split_at(encoded, b"IDAT")
    return first_bytes(encoded, 26)[25] >= 4, split_at(chunks, b"tRNS")[1] != ""


def states_animation(encoded: tf.Tensor) -> tf.Tensor:
    """Of a PNG or WebP file."""
    frames = number(
        first_bytes(split_at(split_at(encoded, b"IDAT")[0], b"acTL")[1], 4), 0, 4, False
    )
    is_png = holds(encoded, 0, b"\x89PNG") & (frames > 1)
    return is_png | (holds(encoded, 8, b"WEBPVP8X") & (first_bytes(encoded, 21)[20] // 2 % 2 == 1))


def gif_is_transparent(encoded: tf.Tensor) -> tf.Tensor:
    """By the control block of its first frame, if that has one."""
    data = first_bytes(encoded, _HEADER_BYTES)

    def byte(at: tf.Tensor) -> tf.Tensor:
        return number(data, at, 1)

    def past_extension(at: tf.Tensor) -> list[tf.Tensor]:
        (end,) = tf.while_loop(
            lambda part: (part < _HEADER_BYTES) & (byte(part) > 0),
            lambda part: [part + byte(part) + 1],
            [at + 2],
        )
        return [end + 1]

    palette_bytes = data[10] // 128 * 6 * 2 ** (data[10] % 8)
    (at,) = tf.while_loop(
        lambda at: (at < _HEADER_BYTES) & (byte(at) == 0x21) & (byte(at + 1) != 0xF9),
        past_extension,
        [13 + palette_bytes],
    )
    return (byte(at) == 0x21) & (byte(at + 3) % 2 == 1)
